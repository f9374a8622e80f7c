"""The enclave's input: the stream of frames, and the decisions behind the signatures."""

import io
import json
from copy import copy, deepcopy
from functools import lru_cache
from hashlib import sha256
from types import SimpleNamespace
from unittest.mock import patch

from pakt.intents import parse_intent
from pakt_attestation.chain import Chain, cited_evidence
from pakt_enclave import enclave
from pakt_enclave.artifact import ssz
from pakt_proto import domains, typed_data
from pakt_proto.faults import Code, Fault
from pakt_proto.receipts import ReceiptOpener
from pakt_proto.signing import recover_address, sign_digest, sign_statement
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.commit_pb2 import CommitBatch
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.deployment_pb2 import DeploymentConfig, WitnessStatus
from pakt_proto.v1.enclave_pb2 import Batch, EnclaveRequest, EnclaveResponse, Step
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.lifecycle_pb2 import HandoverGrant
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import ReceiptInputs, SignedReceipt, Status
from pakt_proto.wire import decode
from tests.fuzz import mutation
from tests.fuzz.actions import sdk_digest
from tests.fuzz.target import Target
from tests.fuzz.world import ACTIONS, ATTESTOR, NOW_MS, OWNER, WITNESS, World, drafts, encoded, intents

_EVIDENCE_ROUNDS = 4


def framed(payloads):
    return b"".join(len(payload).to_bytes(4, "big") + payload for payload in payloads)


def unframed(stream):
    """The whole frames, and what is left over. It shares no code with the enclave's reader."""
    payloads = []
    while len(stream) >= 4 and len(stream) >= (end := 4 + int.from_bytes(stream[:4], "big")):
        payloads.append(stream[4:end])
        stream = stream[end:]
    return payloads, stream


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


def _edit_intent(random, old):
    return mutation.in_protobuf(random, Intent, old, {"action_json": _edit_action})


class Decisions(Target):
    """The input is a Batch that is not signed yet, so that no signature stands between it and the evaluator.

    Its first step gives the Pakt's bytes, and its evidence is bare Evidence messages. Each later step is
    signed, given whatever evidence it asks for, and run on the state that the one before it left.
    """

    def __init__(self, directory):
        self.world = world = World(directory)
        self._opener = ReceiptOpener(world.keys.signing_key.public_key)
        self._activated = lru_cache(64)(self._activate)
        artifacts = [world.artifact(drafts()[name]) for name in ("balanced", "everything", "anywhere")]
        self.seeds = []
        for change_venue in (lambda: None, self._take_positions, self._unify):
            change_venue()
            attestor = world.attestor()
            self.seeds += [self._seed(each, intent, attestor) for each in artifacts for intent in intents()]

    def _take_positions(self):
        world = self.world
        world.venue.set_position(world.user, "BTC", "0.002")
        world.venue.rest_order(world.user, "ETH", True, "0.01", "2500")
        self._place(ACTIONS[3])

    def _place(self, action):
        world, intent = self.world, {"kind": "hyperliquid_action", "action": action}
        intent |= {"nonce": NOW_MS - 1, "expires_after_ms": NOW_MS + 1000}
        seed = self._seed(world.artifact(drafts()["everything"]), intent, world.attestor())
        [submission] = [outcome.submission for _, outcome in self.parse(seed)[1] if outcome.submission]
        assert world.venue.exchange(json.loads(submission))["status"] == "ok"

    def _unify(self):
        self.world.venue.set_account_mode(self.world.user, "unifiedAccount")

    def _seed(self, artifact, intent, attestor):
        plan = Batch(time_ms=NOW_MS, steps=[{"activation": {"canonical_ssz": artifact.canonical_ssz}}])
        plan.steps.add(proposal={"intent": parse_intent(intent).SerializeToString()})
        plan.steps.add(dry_run={"intent": parse_intent(intents()[0]).SerializeToString()})
        plan.steps.add(context={})

        def fetch(need):
            [result] = attestor.GetEvidence(GetEvidenceRequest(needs=[need])).results
            if (payload := Signed.FromString(result.signed).payload) not in plan.evidence:
                plan.evidence.append(payload)
            return result.signed

        self._follow(plan, fetch)
        return plan.SerializeToString()

    def mutate(self, random, data):
        inner = {
            "intent": _edit_intent,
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
            """The document for that query, or else one for the same kind of query."""
            fitting = [each for each in documents if each.query == need.query]
            fitting += [each for each in documents if each.query[:1] == need.query[:1]]
            document = Evidence()
            document.CopyFrom(fitting[0] if fitting else Evidence())
            document.query = need.query
            return sign_statement(ATTESTOR, domains.EVIDENCE, document).SerializeToString()

        return self._follow(plan, forge)

    def check(self, data, parsed):
        seen, decided = parsed
        for inputs, outcome in decided:
            if not outcome.submission:
                assert outcome.reason and outcome.violations and not outcome.signature
                continue
            submission, intent = json.loads(outcome.submission), Intent.FromString(inputs.proposal.intent)
            if intent.HasField("hyperliquid_action"):
                assert submission["action"] == json.loads(intent.hyperliquid_action.action_json)
            digest = sdk_digest(submission["action"], submission["nonce"], submission["expiresAfter"])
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
            response = self.ask(step, time_ms, fetch)[1]
            seen += outcomes(response)
            if response.batch.sealed_commits:
                commits = self._commits(response)
                decided.append(self._verify(chain, commits))
                state = commits.commits[0].sealed_state
        return seen, decided

    def ask(self, step, time_ms, fetch):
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
        return CommitBatch.FromString(self.world.keys.commit_sealer.open(response.batch.sealed_commits))

    def _verify(self, chain, commits):
        """Whatever the enclave decides, the offline verifier must decide the same from the record."""
        [commit] = commits.commits
        receipt, hashed = self._opener.open(SignedReceipt.FromString(commit.answer))
        inputs = ReceiptInputs.FromString(commit.inputs)
        evidence = cited_evidence(inputs, {sha256(piece).digest(): piece for piece in commits.evidence})
        chain.extend(receipt, hashed, inputs, evidence)
        return inputs, receipt.outcome

    def real_request(self, artifact, intent):
        """A signed proposal with its state and evidence, as a host sends it."""
        world, attestor = self.world, self.world.attestor()
        root, state, _ = self._activated(artifact.canonical_ssz)
        step = Step(account_id=world.account_id, sealed_state=state, proposal=world.proposal(root, intent))
        return self.ask(
            step,
            NOW_MS,
            lambda need: attestor.GetEvidence(GetEvidenceRequest(needs=[need])).results[0].signed,
        )[0]


def _copy_of(chain):
    twin = copy(chain)
    twin._usage = deepcopy(chain._usage)
    return twin


class Frames(Target):
    """The input is all of an enclave's stdin. Each whole frame gets one reply, and the enclave goes on."""

    def __init__(self, directory):
        decisions = Decisions(directory)
        self.world = world = decisions.world
        self._secrets = [world.keys.secret.seed, world.keys.signing_key.secret]
        self._secrets.append(world.keys.account_key(world.account_id).secret)
        artifact, recipient = world.artifact(drafts()["balanced"]), b"\x09" + bytes(31)
        consent = typed_data.key_export(world.keys.id, "simulated", world.account_id, recipient).digest()
        export = {"recipient_key": recipient, "owner_signature": sign_digest(OWNER, consent)}
        activation = Step(account_id=world.account_id, activation=world.activation(*artifact))
        made = world.call(EnclaveRequest(handover={"offer": {}})).handover.made_offer
        grant = HandoverGrant(deployment=world.keys.deployment).SerializeToString()
        acceptance = {"sealed_secret": made.sealed_secret, "grant": {"statement": grant}}
        confirm = EnclaveRequest(
            handover={"confirm": sign_statement(WITNESS, domains.WITNESS_STATUS, WitnessStatus())}
        )
        governed = DeploymentConfig(
            witness_key=world.config.witness_key,
            governance={"keys": [b"\x01" * 20, b"\x02" * 20], "threshold": 1, "delay_secs": 60},
        )
        sessions = [
            [EnclaveRequest(create_deployment=governed), EnclaveRequest(attest=bytes(32))],
            [world.opening, EnclaveRequest(create_account={"account": world.account, "export": export})],
            [world.opening, EnclaveRequest(batch={"time_ms": NOW_MS, "steps": [activation]})],
            [
                world.opening,
                EnclaveRequest(handover={"donate": {"statement": made.offer.statement}}),
                confirm,
            ],
            [
                EnclaveRequest(handover={"offer": {}}),
                EnclaveRequest(handover={"accept": acceptance}),
                confirm,
            ],
            *([world.opening, decisions.real_request(artifact, intent)] for intent in intents()[:3]),
        ]
        self.seeds = [framed(each.SerializeToString() for each in session) for session in sessions]

    def mutate(self, random, data):
        payloads, rest = unframed(data)
        if not payloads or random.random() < 0.15:
            return mutation.raw(random, data)
        if random.random() < 0.1:
            return framed([*payloads, unframed(random.choice(self.seeds))[0][-1]])

        def edit(payload):
            return mutation.in_protobuf(random, EnclaveRequest, payload, {"intent": _edit_intent})

        # Most edits spare the first frame, which opens the deployment.
        kept = len(payloads) > 1 and random.random() < 0.7
        return framed(payloads[:kept] + mutation.in_list(random, payloads[kept:], edit)) + rest

    def parse(self, data):
        output = io.BytesIO()
        streams = {
            "stdin": SimpleNamespace(buffer=io.BytesIO(data)),
            "stdout": SimpleNamespace(buffer=output),
        }
        with patch.object(enclave, "sys", SimpleNamespace(**streams)):
            enclave.serve(self.world.platform)
        return output.getvalue()

    def check(self, data, output):
        replies, rest = unframed(output)
        assert len(replies) == len(unframed(data)[0]) and not rest
        assert not any(secret in output for secret in self._secrets)
        return [word for reply in replies for word in outcomes(EnclaveResponse.FromString(reply))]
