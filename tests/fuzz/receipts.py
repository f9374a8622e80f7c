"""Receipt files. Whatever passes verification must say what the genuine file says."""

import io
import json
import re
from base64 import b64decode, b64encode
from contextlib import closing, suppress
from random import Random
from unittest.mock import patch

from pakt_attestation.enclave import Pins
from pakt_attestation.export import export_lines
from pakt_attestation.receipts import file_items, verify_files
from pakt_attestor.witness import WitnessService, open_store
from pakt_host.service import PaktService
from pakt_proto.archive import MAGIC, write_archive
from pakt_proto.faults import Code
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.deployment_pb2 import Deployment, Governance
from pakt_proto.v1.receipt_pb2 import ReceiptInputs, ReceiptPage, SignedReceipt
from tests.fuzz import mutation
from tests.fuzz.framing import framed, unframed
from tests.fuzz.target import Target
from tests.fuzz.world import MEASUREMENT, NOW_MS, WITNESS, World, drafts, intents


class _ReceiptFile(Target):
    code = Code.VERIFICATION_FAILED

    def __init__(self, directory):
        self.world = world = World(directory)
        self.pins = Pins([MEASUREMENT], world.config.witness_key, Governance(), world.keys.id, b"simulated")
        artifact = world.artifact(drafts()["balanced"])
        # Receipts are salted, and every run must make the same ones.
        with (
            patch("os.urandom", Random(0).randbytes),
            closing(open_store(":memory:", lambda: NOW_MS - 1)) as store,
        ):
            witness = WitnessService(WITNESS, store, world.clock)
            host = PaktService(world, world.keys.deployment, world.attestor(), witness, world.clock)
            token = host.GetActivationToken(rpc.GetActivationTokenRequest(account=world.account)).token
            host.ActivatePakt(rpc.ActivatePaktRequest(activation=world.activation(*artifact, token)))
            for intent in intents()[:7:2]:
                host.ProposeExecution(
                    rpc.ProposeExecutionRequest(proposal=world.proposal(artifact.root, intent))
                )
            selection = {"account_id": world.account_id, "with_evidence": True}
            self.pages = [
                host.ListReceipts(
                    rpc.ListReceiptsRequest(selection=selection | {"start": start, "limit": 3})
                ).page
                for start in (1, 4)
            ]

    def parse(self, data):
        return verify_files([("the file", file_items(io.BufferedReader(io.BytesIO(data))))], self.pins)


class Exports(_ReceiptFile):
    def __init__(self, directory):
        super().__init__(directory)
        world = self.world
        lines = list(
            export_lines(world.keys.deployment, WITNESS.public_key, world.account_id, self.pages, NOW_MS)
        )
        self._genuine = [json.loads(line) for line in lines]
        self.seeds = ["\n".join(lines).encode(), "\r\n".join([*lines, ""]).encode("utf-8-sig")]

    def mutate(self, random, data):
        def edit(line):
            if random.random() < 0.5:
                return mutation.in_json(random, line, json.dumps(random.choice(self._genuine)))
            # Inside the base64, which is where the signed bytes are.
            pieces = line.split(b'"')
            at = random.choices(range(len(pieces)), [len(piece) + 1 for piece in pieces])[0]
            with suppress(ValueError):
                pieces[at] = b64encode(mutation.raw(random, b64decode(pieces[at])))
            return b'"'.join(pieces)

        return b"\n".join(mutation.in_list(random, data.split(b"\n"), edit))

    def check(self, data, chains):
        lines = [line.removeprefix("\ufeff").strip() for line in re.split("[\r\n]", data.decode())]
        found = [json.loads(line) for line in lines if line]
        assert json.dumps(found, sort_keys=True) == json.dumps(self._genuine, sort_keys=True)
        assert [chain.last.sequence for chain in chains] == [len(found)]


class Archives(_ReceiptFile):
    _HEADER = len(MAGIC) + 2

    def __init__(self, directory):
        super().__init__(directory)
        self._genuine = self._contents(self.pages)
        pages, stream = (
            [ReceiptPage(records=page.records, evidence=page.evidence) for page in self.pages],
            io.BytesIO(),
        )
        write_archive(stream, self.world.keys.deployment, pages)
        self.seeds = [stream.getvalue()]

    @staticmethod
    def _contents(pages):
        records = [record for page in pages for record in page.records]
        return [
            (each.receipt_id, SignedReceipt.FromString(each.answer).receipt, each.inputs) for each in records
        ]

    def mutate(self, random, data):
        payloads, rest = unframed(data[self._HEADER :])
        if not payloads or random.random() < 0.2:
            return mutation.raw(random, data)
        inner = {
            "answer": lambda random, old: mutation.in_protobuf(random, SignedReceipt, old),
            "inputs": lambda random, old: mutation.in_protobuf(random, ReceiptInputs, old),
        }

        def edit(payload):
            return mutation.in_protobuf(
                random, Deployment if payload is payloads[0] else ReceiptPage, payload, inner
            )

        return data[: self._HEADER] + framed(mutation.in_list(random, payloads, edit)) + rest

    def check(self, data, chains):
        """An archive has no signed head, so it may end early."""
        payloads, rest = unframed(data[self._HEADER :])
        assert payloads[-1] == rest == b""
        found = self._contents(map(ReceiptPage.FromString, payloads[1:]))
        assert found == self._genuine[: len(found)]
        assert [chain.last.sequence for chain in chains] == [len(found)]
