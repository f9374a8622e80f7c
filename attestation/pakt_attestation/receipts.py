"""Verifies exports and archives offline, as a stream."""

import io
import json
from collections.abc import Iterable
from contextlib import closing
from hashlib import sha256
from itertools import islice

from pakt_attestation.attestor import attestor_keys_of
from pakt_attestation.chain import Chain
from pakt_attestation.enclave import Pins, verify_deployment
from pakt_attestation.export import export_items
from pakt_attestation.forks import Fork, SeenReceipts
from pakt_attestation.records import Damage, Head, Item, Items, Record, Start, archive_items, cited_evidence
from pakt_attestation.verdicts import fail
from pakt_enclave.artifact import ssz
from pakt_proto import archive, domains, identity
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.limits import MAX_FRAME_BYTES
from pakt_proto.receipts import ReceiptOpener
from pakt_proto.signing import open_statement, parse_public_key
from pakt_proto.v1.common_pb2 import Account
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.receipt_pb2 import ChainHead, Receipt, ReceiptInputs
from pakt_proto.wire import decode

_NEEDS_ARCHIVES = "give the archives that hold them first, oldest first, and then this file"


def verify_lines(
    lines: Iterable[str | bytes], pins: Pins, account: Account | None = None, key_address: bytes | None = None
) -> Chain:
    """One export. Raises Fault(verification_failed) naming the first bad line, or its subclass Fork."""
    [chain] = verify_files([("the export", export_items(lines))], pins, account, key_address)
    return chain


def verify_files(
    files: Iterable[tuple[str, Items]],
    pins: Pins,
    account: Account | None = None,
    key_address: bytes | None = None,
) -> list[Chain]:
    """Named files, oldest first, which may overlap. Without `account`, every account's chain is verified."""
    failure = None
    with closing(SeenReceipts()) as seen:
        verifier = _Verifier(pins, account, key_address, seen)
        for name, items in files:
            for place, item in _read_ahead(items):
                try:
                    verifier.take(item, name, place, forks_only=failure is not None)
                except Fork:
                    raise
                except Fault as fault:
                    # Reading goes on: a fork breaks a chain too, and is the graver finding.
                    failure = failure or f"{name}, {place}: {fault.message}"
    if failure:
        raise Fault(Code.VERIFICATION_FAILED, failure)
    if not verifier.chains:
        fail("the files hold no receipt" + (" of the profile's account" if account else ""))
    return list(verifier.chains.values())


def file_items(stream: io.BufferedReader) -> Items:
    """Reads an archive or an export, whichever the stream holds."""
    start = stream.peek(1)[: len(archive.MAGIC)]
    if start and archive.MAGIC.startswith(start):
        return archive_items(stream)
    text = io.TextIOWrapper(stream, encoding=json.detect_encoding(start), errors="surrogateescape")
    return export_items(iter(lambda: text.readline(MAX_FRAME_BYTES), ""))


def _read_ahead(items: Items) -> Items:
    """Reading and verifying in runs keeps each one's code in the processor's caches."""
    while run := list(islice(items, 64)):
        yield from run


class _Verifier:
    def __init__(
        self, pins: Pins, account: Account | None, key_address: bytes | None, seen: SeenReceipts
    ) -> None:
        if pins.deployment_id is None:
            raise invalid(
                "the profile has no deployment_id, and only a quote ties a receipt's key to an enclave: "
                "pin the id that `pakt attest verify` prints"
            )
        self.chains: dict[bytes, Chain] = {}
        self._pins, self._deployment_id, self._seen = pins, pins.deployment_id, seen
        self._witness_key = parse_public_key(pins.witness_key, "witness_key")
        self._wanted = identity.account_id(pins.deployment_id, account) if account else None
        self._key_address = key_address if account and key_address else b""
        self._opener: ReceiptOpener | None = None
        self._versions: dict[bytes, int] = {}
        self._in_archive = False
        # The last receipt of the file being read, and its hash.
        self._previous: tuple[Receipt, bytes] | None = None

    def take(self, item: Item, file: str, place: str, *, forks_only: bool) -> None:
        match item:
            case Record() if self._opener:
                receipt, hashed = self._opener.open(item.signed)
                is_new = self._seen.add(receipt, hashed, file, place)
                if not forks_only:
                    self._receipt(item, receipt, hashed, is_new)
            case Start():
                self._opener = ReceiptOpener(verify_deployment(item.deployment, self._pins)[1])
                self._in_archive, self._previous = item.is_archive, None
            case Head() if not forks_only:
                self._head(open_statement(ChainHead, self._witness_key, domains.CHAIN_HEAD, item.signed))
            case Damage():
                fail(item.problem)

    def _receipt(self, record: Record, receipt: Receipt, hashed: bytes, is_new: bool) -> None:
        account_id, sequence = receipt.account_id, receipt.sequence
        if receipt.deployment_id != self._deployment_id:
            fail("the receipt names another deployment")
        if self._in_archive and self._wanted not in (None, account_id):
            return
        chain = self._chain(account_id)
        self._require_next_in_file(receipt, hashed, chain)
        if sha256(record.inputs).digest() != receipt.inputs_hash:
            fail("the inputs have been edited: they are not those that the receipt commits to")
        inputs = decode(ReceiptInputs, record.inputs)
        evidence = cited_evidence(inputs, record.evidence)
        if sequence > chain.last.sequence:
            try:
                chain.extend(receipt, hashed, inputs, evidence)
            except Fault:
                raise
            except Exception as error:  # The enclave, too, signs nothing when this happens.
                fail(f"the recorded inputs give no verdict: {type(error).__name__}")
            if inputs.HasField("activation"):
                self._require_pinned_attestor(inputs.activation)
        elif is_new:
            fail(
                f"an earlier file has receipt {sequence} from another epoch, as after a restore of the "
                "witness's store: verify each history on its own"
            )

    def _require_pinned_attestor(self, activation: Activation) -> None:
        """Verdicts recomputed from a stranger's evidence would show nothing."""
        if self._pins.attestor_keys is None:
            return
        policy = ssz.decode(activation.canonical_ssz)[0].policy()
        if others := attestor_keys_of(policy).difference(self._pins.attestor_keys):
            fail(
                f"the Pakt trusts the attestor key 0x{min(others).hex()}, which is not the profile's "
                "attestor_key, nor one of its former_attestor_keys"
            )

    def _chain(self, account_id: bytes) -> Chain:
        if self._wanted not in (None, account_id):
            fail(f"the receipts are those of account {account_id.hex()}, not of the profile's")
        if account_id not in self.chains:
            self.chains[account_id] = Chain(
                self._deployment_id, self._pins.environment, account_id, self._key_address, self._versions
            )
        return self.chains[account_id]

    def _require_next_in_file(self, receipt: Receipt, hashed: bytes, chain: Chain) -> None:
        previous = self._previous[0] if self._previous else None
        self._previous = receipt, hashed
        if previous and previous.account_id == receipt.account_id:
            if receipt.sequence != previous.sequence + 1:
                fail(
                    f"receipt {receipt.sequence} follows receipt {previous.sequence}: "
                    "one is missing, duplicated or out of order"
                )
        elif previous and not self._in_archive:
            fail("the receipt is of another account than the one before it")
        else:
            _require_reached(chain, receipt.sequence - 1)

    def _head(self, head: ChainHead) -> None:
        if head.deployment_id != self._deployment_id:
            fail("the signed head is of another deployment")
        chain = self._chain(head.account_id)
        if self._previous is None:
            _require_reached(chain, head.sequence)
        last, hashed = self._previous or (chain.last, chain.last_hash)
        if (head.account_id, head.sequence, head.receipt_hash) != (last.account_id, last.sequence, hashed):
            fail(
                f"the witness's head names receipt {head.sequence}, and receipt {last.sequence} here is not it"
            )
        if hashed == chain.last_hash and (chain.head is None or chain.head.time_ms < head.time_ms):
            chain.head = head


def _require_reached(chain: Chain, sequence: int) -> None:
    if sequence > chain.last.sequence:
        fail(
            f"receipts {chain.last.sequence + 1} to {sequence} come before this and are missing: "
            f"if they were archived, {_NEEDS_ARCHIVES}"
        )
