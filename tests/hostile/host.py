"""The hostile host. It keeps all that it has ever seen, and relays as its tricks say."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pakt_proto.v1.enclave_pb2 import EnclaveRequest, Step
from tests.hostile.deployment import RELEASES, Code, deployments
from tests.hostile.world import receipt_of

_ROUNDS = 5
_HONEST_REUSE_MS, _LAZY_REUSE_MS = 3_000, 12_000


@dataclass
class Tricks:
    """The defaults relay honestly."""

    skew_ms: int = 0
    # Keeps evidence for longer, and says that it has refreshed it.
    lazy: bool = False
    # In place of the account's latest.
    state: bytes | None = None
    # Whose enclave and witness record to use, in place of the account's own.
    deployment: object = None
    clone: int = 0
    # In place of the clones, which run the live release.
    enclave: Code | None = None
    # From a query and what was ever signed for it, oldest first, to what the enclave is shown.
    pick: Callable | None = None
    # Changes the batch in place, before each round.
    edit: Callable | None = None
    # "open", "hold" for later, "drop", or "lose" the witness's reply.
    delivery: str = "open"


class Host:
    def __init__(self, world, agents):
        self._world = world
        self._agents = {agent.account.id: agent for agent in agents}
        # By deployment, and then by the release that they are sealed to.
        self.seeds = {each.id: {RELEASES[0]: each.opened.sealed_seed} for each in deployments()}
        self._clones = {}
        self.states = {account_id: [b""] for account_id in self._agents}
        self.evidence = defaultdict(list)
        self._fetched_ms = {}
        # The queries of each account's last request, in a fixed order.
        self._queries = defaultdict(dict)
        # (deployment, frame) and (deployment, sealed commits)
        self.frames, self.commits, self.held = [], [], []

    def clone(self, deployment, number, *, restart=False):
        live = self._world.upgrades[deployment.id].live
        key = (deployment.id, live, number)
        if restart or key not in self._clones:
            self._clones[key] = Code(live, self.seeds[deployment.id][live])
        return self._clones[key]

    def carry(self, requests, tricks):
        """`requests` are (account, fields of a Step). Returns the results of steps with no commit."""
        deployment = tricks.deployment or requests[0][0].deployment
        steps = [
            Step(
                account_id=account.id,
                sealed_state=self.states[account.id][-1] if tricks.state is None else tricks.state,
                refreshed=tricks.lazy,
                **fields,
            )
            for account, fields in requests
        ]
        shown, finished = {}, []
        for step in steps:
            self._offer(list(self._queries[step.account_id])[-6:], shown, tricks)
        for _ in range(_ROUNDS):
            request = EnclaveRequest()
            batch = request.batch
            batch.time_ms, batch.epoch = self._world.now_ms + tricks.skew_ms, self._world.epoch
            batch.steps.extend(steps)
            batch.queries.extend(shown)
            batch.evidence.extend(shown.values())
            if tricks.edit:
                tricks.edit(batch)
            results = self.send(deployment, request.SerializeToString(), tricks)
            finished += [result for _, result in sorted(results.items()) if not result.needs]
            waiting = [
                (steps[index], result.needs) for index, result in sorted(results.items()) if result.needs
            ]
            steps = [step for step, needs in waiting if self._meet(step, needs, shown, tricks)]
            if not steps:
                break
        return finished

    def send(self, deployment, frame, tricks):
        result = self._world.call(tricks.enclave or self.clone(deployment, tricks.clone), frame).batch
        if sealed := result.sealed_commits:
            self.frames.append((deployment, frame))
            if tricks.delivery == "hold":
                self.held.append((deployment, sealed))
            elif tricks.delivery != "drop":
                self.open(deployment, sealed, lose_reply=tricks.delivery == "lose")
        return result.results

    def open(self, deployment, sealed, *, lose_reply=False):
        self.commits.append((deployment, sealed))
        results = self._world.open_commits(deployment.id, sealed)
        for result in [] if lose_reply else results:
            if result.answer:
                self.take(result.answer, result.sealed_state)
            elif result.fault.code == "state_conflict":
                self.catch_up(deployment)

    def take(self, answer, sealed_state=b""):
        receipt = receipt_of(answer)
        if sealed_state:
            self.states[receipt.account_id].append(sealed_state)
        if submission := receipt.outcome.submission:
            self._agents[receipt.account_id].keep(submission)

    def fetch(self, needs):
        results = self._world.attest(needs)
        for need, signed in zip(needs, results, strict=True):
            if signed:
                self._fetched_ms[need.query] = self._world.now_ms
                if signed not in self.evidence[need.query][-1:]:
                    self.evidence[need.query].append(signed)
        return results

    def forget_since(self, counts):
        """Keeps only so much evidence for each query."""
        for query, known in self.evidence.items():
            del known[counts.get(query, 0) :]
            self._fetched_ms[query] = 0

    def catch_up(self, deployment):
        for account_id, agent in self._agents.items():
            if agent.account.deployment is deployment:
                latest = self._world.look_up(deployment.id, account_id).sealed_state
                if latest != self.states[account_id][-1]:
                    self.states[account_id].append(latest)

    def _offer(self, queries, shown, tricks):
        reuse_ms = _LAZY_REUSE_MS if tricks.lazy else _HONEST_REUSE_MS
        for query in queries:
            known = self.evidence[query]
            if tricks.pick and (picked := tricks.pick(query, known)):
                shown[query] = picked
            elif known and self._world.now_ms < self._fetched_ms[query] + reuse_ms:
                shown[query] = known[-1]

    def _meet(self, step, needs, shown, tricks):
        """Whether the step is worth another round."""
        recent = self._queries[step.account_id]
        for need in needs:
            recent[need.query] = recent.pop(need.query, None)
        unseen = [need.query for need in needs if need.query not in shown]
        self._offer(unseen, shown, tricks)
        unmet = [need for need in needs if need.query not in unseen or need.query not in shown]
        if any(need.refresh for need in needs):
            step.refreshed = True
            # A host with evidence of its own choosing would rather take the refusal.
            if tricks.pick:
                return True
        fetched = self.fetch(unmet) if unmet else []
        shown.update((need.query, signed) for need, signed in zip(unmet, fetched, strict=True))
        return all(fetched)
