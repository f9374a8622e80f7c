"""The stream of frames that an enclave reads."""

import io
from types import SimpleNamespace
from unittest.mock import patch

from pakt_enclave import enclave
from pakt_proto import domains, typed_data
from pakt_proto.signing import sign_digest, sign_statement
from pakt_proto.v1.deployment_pb2 import DeploymentConfig, WitnessStatus
from pakt_proto.v1.enclave_pb2 import EnclaveRequest, EnclaveResponse, Step
from pakt_proto.v1.lifecycle_pb2 import HandoverGrant
from tests.fuzz import mutation
from tests.fuzz.framing import framed, unframed
from tests.fuzz.plans import Plans, edit_intent, outcomes
from tests.fuzz.target import Target
from tests.fuzz.world import NOW_MS, OWNER, WITNESS, World, drafts, intents


class Frames(Target):
    """The input is all of an enclave's stdin. Each whole frame gets one reply, and the enclave goes on."""

    def __init__(self, directory):
        self.world = world = World(directory)
        plans, evidence_for = Plans(world), world.evidence()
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
            *(
                [world.opening, plans.real_request(artifact, intent, evidence_for)]
                for intent in intents()[:3]
            ),
        ]
        self.seeds = [framed(each.SerializeToString() for each in session) for session in sessions]

    def mutate(self, random, data):
        payloads, rest = unframed(data)
        if not payloads or random.random() < 0.15:
            return mutation.raw(random, data)
        if random.random() < 0.1:
            return framed([*payloads, unframed(random.choice(self.seeds))[0][-1]])

        def edit(payload):
            return mutation.in_protobuf(random, EnclaveRequest, payload, {"intent": edit_intent})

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
