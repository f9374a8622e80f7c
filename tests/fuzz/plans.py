"""Edited intents, evidence and Pakts, signed again and put through the whole enclave."""

from copy import copy, deepcopy
from functools import lru_cache
from hashlib import sha256

from pakt.intents import parse_intent
from pakt_attestation.chain import Chain
from pakt_attestation.records import cited_evidence
from pakt_enclave.artifact import ssz
from pakt_proto import domains
from pakt_proto.commits import decode_commits
from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import ReceiptOpener
from pakt_proto.signing import recover_address, sign_statement
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.enclave_pb2 import Batch, EnclaveRequest, EnclaveResponse, Step
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import ReceiptInputs, SignedReceipt, Status
from pakt_proto.wire import decode
from tests.fuzz import mutation
from tests.fuzz.target import Target
from tests.fuzz.world import ACTIONS, ATTESTOR, NOW_MS, encoded

_EVIDENCE_ROUNDS = 4


def outcomes(response):
    """Asserts that no fault in a reply is an internal one."""
    faults = [response.fault, *(result.fault for result in response.batch.results.values())]
    for fault in faults:
        assert fault.code != Code.INTERNAL, fault.message
        assert bool(fault.code) == bool(fault.message) and fault.message.isprintable()
    assert response.WhichOneof("kind")
    return [fault.code for fault in faults if fault.code] or [response.WhichOneof("kind")]


def _edit_action(random, old):
    return mutation.in_json(random, old, encoded(random.choice(ACTIONS)))


def edit_intent(random, old):
    return mutation.in_protobuf(random, Intent, old, {"action_json": _edit_action})


def signed_evidence(document):
    return sign_statement(ATTESTOR, domains.EVIDENCE, document).SerializeToString()


class Plans(Target):
    """The input is a Batch that is not signed yet, so that no signature stands between it and the evaluator.

    Its first step gives the Pakt's bytes, and its evidence is bare Evidence messages. Each later step is
    signed, given whatever evidence it asks for, and run on the state that the one before it left.
    """

    def __init__(self, world):
        self.world = world
        self._opener = ReceiptOpener(world.keys.signing_key.public_key)
        self._activated = lru_cache(64)(self._activate)

    def digest_asked_for(self, intent, submission):
        """By another implementation, which also asserts that the submission is what the intent says."""
        raise NotImplementedError

    def seed(self, artifact, intent, tried, evidence_for):
        """Proposes one intent, makes a dry run of another, and asks for the context."""
        plan = Batch(time_ms=NOW_MS, steps=[{"activation": {"canonical_ssz": artifact.canonical_ssz}}])
        plan.steps.add(proposal={"intent": parse_intent(intent).SerializeToString()})
        plan.steps.add(dry_run={"intent": parse_intent(tried).SerializeToString()})
        plan.steps.add(context={})

        def fetch(need):
            signed = evidence_for(need)
            if (payload := Signed.FromString(signed).payload) not in plan.evidence:
                plan.evidence.append(payload)
            return signed

        self._follow(plan, fetch)
        return plan.SerializeToString()

    def mutate(self, random, data):
        inner = {
            "intent": edit_intent,
            "evidence": lambda random, old: mutation.in_protobuf(random, Evidence, old),
        }
        try:
            plan = decode(Batch, data)
        except Fault:
            return random.choice(self.seeds)
        if plan.evidence and random.random() < 0.4:
            at = random.choice((random.randrange(len(plan.evidence)), -1))
            plan.evidence[at] = inner["evidence"](random, plan.evidence[at])
        elif random.random() < 0.1:
            plan.steps.append(Batch.FromString(random.choice(self.seeds)).steps[1])
        else:
            return mutation.in_protobuf(random, Batch, data, inner)
        return plan.SerializeToString()

    def parse(self, data):
        plan = decode(Batch, data)
        documents = [decode(Evidence, each) for each in plan.evidence]

        def forge(need):
            """From the document whose query is most like it."""
            document = Evidence()
            if documents:
                document.CopyFrom(max(documents, key=lambda each: _shared_start(each.query, need.query)))
            document.query = need.query
            return signed_evidence(document)

        return self._follow(plan, forge)

    def check(self, data, parsed):
        seen, decided = parsed
        for inputs, outcome in decided:
            if not outcome.submission:
                assert outcome.reason and outcome.violations and not outcome.signature
                continue
            digest = self.digest_asked_for(Intent.FromString(inputs.proposal.intent), outcome.submission)
            assert recover_address(digest, outcome.signature) == self.world.key_address
        return seen + [Status.Name(outcome.status) for _, outcome in decided]

    def _activate(self, canonical_ssz):
        world, root = self.world, ssz.decode(canonical_ssz)[1]
        step = Step(account_id=world.account_id, activation=world.activation(canonical_ssz, root))
        response = world.call(EnclaveRequest(batch=Batch(time_ms=NOW_MS, steps=[step])))
        if not response.batch.sealed_commits:
            raise Fault.from_message(response.batch.results[0].fault)
        commits, chain = self._commits(response), Chain(world.keys.id, "simulated", world.account_id, b"")
        self._verify(chain, commits)
        return root, commits.commits[0].sealed_state, chain

    def _follow(self, plan, fetch):
        world, seen, decided = self.world, [], []
        first = plan.steps[0] if plan.steps else Step()
        root, state, activated = self._activated(first.activation.canonical_ssz)
        chain = _copy_of(activated)
        for index, planned in enumerate(plan.steps[1:]):
            # A second apart, so that a longer plan sees windows move and reservations expire.
            time_ms = min(plan.time_ms + 1000 * index, 2**64 - 1)
            step = Step(account_id=world.account_id, sealed_state=state, refreshed=planned.refreshed)
            if planned.HasField("context"):
                step.context.CopyFrom(planned.context)
            elif planned.HasField("dry_run"):
                step.dry_run.pakt_root, step.dry_run.intent = root, planned.dry_run.intent
            else:
                step.proposal.CopyFrom(world.proposal(root, planned.proposal.intent, max(time_ms, NOW_MS)))
            response = self._ask(step, time_ms, fetch)[1]
            seen += outcomes(response)
            if response.batch.sealed_commits:
                commits = self._commits(response)
                decided.append(self._verify(chain, commits))
                state = commits.commits[0].sealed_state
        return seen, decided

    def _ask(self, step, time_ms, fetch):
        at_hand = {}
        for _ in range(_EVIDENCE_ROUNDS):
            request = EnclaveRequest(
                batch=Batch(time_ms=time_ms, steps=[step], queries=at_hand, evidence=at_hand.values())
            )
            response = EnclaveResponse.FromString(self.world.enclave.handle(request.SerializeToString()))
            needs = [need for result in response.batch.results.values() for need in result.needs]
            if not needs:
                break
            at_hand |= {need.query: fetch(need) for need in needs}
            step.refreshed |= any(need.refresh for need in needs)
        return request, response

    def _commits(self, response):
        return decode_commits(self.world.keys.commit_sealer.open(response.batch.sealed_commits))

    def _verify(self, chain, commits):
        """Whatever the enclave decides, the offline verifier must decide the same from the record."""
        [commit] = commits.commits
        receipt, hashed = self._opener.open(SignedReceipt.FromString(commit.answer))
        inputs = ReceiptInputs.FromString(commit.inputs)
        evidence = cited_evidence(inputs, {sha256(piece).digest(): piece for piece in commits.evidence})
        try:
            chain.extend(receipt, hashed, inputs, evidence)
        except Fault as fault:
            raise AssertionError("the verifier disagrees with the enclave") from fault
        return inputs, receipt.outcome

    def real_request(self, artifact, intent, evidence_for):
        """A signed proposal with its state and evidence, as a host sends it."""
        world = self.world
        root, state, _ = self._activated(artifact.canonical_ssz)
        step = Step(account_id=world.account_id, sealed_state=state, proposal=world.proposal(root, intent))
        return self._ask(step, NOW_MS, evidence_for)[0]


def _shared_start(one, other):
    return sum(one[:end] == other[:end] for end in range(len(other) + 1))


def _copy_of(chain):
    twin = copy(chain)
    twin._usage = deepcopy(chain._usage)
    return twin
