"""One account's chain, followed by making each of the enclave's decisions again."""

from collections import Counter
from collections.abc import Mapping

from pakt_attestation import verdicts
from pakt_attestation.verdicts import fail
from pakt_enclave.consent import ActivePakt, activation_time, grant_of, signed_pakt, to_grant
from pakt_enclave.venues.usage import Usage, decode_usage
from pakt_proto import identity
from pakt_proto.receipts import receipt_id
from pakt_proto.rules import RELEASE_OF_RULES, RULES_VERSION, rules_version_of
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.consent_pb2 import Activation
from pakt_proto.v1.evidence_pb2 import Evidence
from pakt_proto.v1.receipt_pb2 import ACTIVATED, ChainHead, Outcome, Receipt, ReceiptInputs
from pakt_proto.v1.state_pb2 import Grant
from pakt_proto.wire import decode


class Chain:
    """Its attributes describe the receipts verified so far."""

    def __init__(
        self,
        deployment_id: bytes,
        environment: str,
        account_id: bytes,
        key_address: bytes,
        versions: dict[bytes, int] | None = None,
    ) -> None:
        """`versions` is each measurement's rules version, which the chains of one deployment share."""
        self.account_id = account_id
        # If empty, the first activation sets it.
        self.key_address = key_address
        self.last = Receipt()
        self.last_hash = b""
        self.statuses: Counter[int] = Counter()
        self.measurements: set[bytes] = set()
        # Verdicts of older rules that today's do not reproduce, counted by the release that can.
        self.not_recomputed: Counter[str] = Counter()
        # The witness's word that the chain ended here. Archives carry none.
        self.head: ChainHead | None = None
        self._deployment_id, self._environment = deployment_id, environment
        self._pakt: ActivePakt | None = None
        # An activation with a token holds in the epoch that stored it. One without holds by its date.
        self._activation_epoch: int | None = None
        self._tokens: set[bytes] = set()
        self._usage = Usage()
        self._last_recomputed = True
        self._versions = {} if versions is None else versions

    @property
    def last_id(self) -> str:
        return receipt_id(self.last.sequence, self.last_hash)

    def extend(
        self, receipt: Receipt, hashed: bytes, inputs: ReceiptInputs, evidence: Mapping[bytes, bytes]
    ) -> None:
        """Takes the next receipt, whose signature and inputs hash the caller has checked."""
        if receipt.previous != self.last_hash:
            fail(f"receipt {receipt.sequence} does not link to the receipt before it")
        if inputs.activation.token:
            in_order = receipt.time_ms == activation_time(receipt.time_ms, self.last.time_ms)
        else:
            in_order = receipt.time_ms >= self.last.time_ms
        if not in_order:
            fail("the receipt's time is before the previous one's")
        if receipt.epoch < self.last.epoch:
            fail("the receipt's epoch is before the previous one's")
        version = self._rules_version(receipt)
        self._continue_usage(inputs.usage)

        if inputs.HasField("activation"):
            request_hash, recomputed = self._activate(inputs.activation, receipt), True
        else:
            request_hash, recomputed = self._decide(inputs, evidence, receipt)
        assert self._pakt
        if receipt.request_hash != request_hash:
            fail("the receipt's request hash is not that of its request")
        if receipt.pakt_root != self._pakt.root:
            fail("the receipt's root is not that of the Pakt in force")
        if self._activation_epoch != receipt.epoch and self._pakt.signed_at_ms <= receipt.epoch:
            fail("the activation in force was signed before the receipt's epoch began")

        self.last, self.last_hash, self.head = receipt, hashed, None
        self.statuses[receipt.outcome.status] += 1
        self.measurements.add(receipt.measurement)
        self._last_recomputed = recomputed
        if not recomputed:
            self.not_recomputed[RELEASE_OF_RULES[version]] += 1

    def _rules_version(self, receipt: Receipt) -> int:
        version = rules_version_of(receipt)
        if version not in RELEASE_OF_RULES:
            fail(f"the receipt was decided by rules version {version}, which this release does not know")
        if version < rules_version_of(self.last):
            fail(f"the receipt's rules version falls from {rules_version_of(self.last)} to {version}")
        # A simulated deployment keeps its measurement when Pakt is upgraded under it.
        if self._environment != "simulated":
            first = self._versions.setdefault(receipt.measurement, version)
            if first != version:
                fail(f"one measurement has decided by rules versions {first} and {version}")
        return version

    def _continue_usage(self, starting_usage: bytes) -> None:
        recorded, version = decode_usage(starting_usage), rules_version_of(self.last)
        if version == RULES_VERSION or not self.last.sequence:
            if recorded != self._usage:
                fail("the receipt's starting usage is not what the previous decision left")
        elif self._last_recomputed and not verdicts.is_older_form_of(starting_usage, self._usage):
            self.not_recomputed[RELEASE_OF_RULES[version]] += 1
        self._usage = recorded

    def _activate(self, activation: Activation, receipt: Receipt) -> bytes:
        deployment_id, environment = self._deployment_id, self._environment
        if identity.account_id(deployment_id, activation.account) != self.account_id:
            fail("the activation is for another account")
        if rules_version_of(receipt) == 1:
            grant = self._tokenless_grant(activation, receipt)
        else:
            grant = self._grant(activation, receipt)
        if self.key_address not in (b"", grant.key_address):
            fail(f"the activation names the key 0x{grant.key_address.hex()}, not 0x{self.key_address.hex()}")
        self._pakt, self.key_address = ActivePakt(grant.SerializeToString()), grant.key_address
        verdicts.require_same(receipt.outcome, Outcome(status=ACTIVATED))
        self._usage = self._usage.after_activation(receipt.time_ms, self.last.time_ms)
        return identity.activation_request_hash(deployment_id, environment, self.account_id, activation)

    def _grant(self, activation: Activation, receipt: Receipt) -> Grant:
        grant = grant_of(self._deployment_id, self._environment, activation, receipt.time_ms)
        if activation.token in self._tokens:
            fail("the activation's token was used by an earlier one")
        self._tokens.add(activation.token)
        self._activation_epoch = receipt.epoch
        return grant

    def _tokenless_grant(self, activation: Activation, receipt: Receipt) -> Grant:
        """As release 0.1.0 took an activation: by its date."""
        pakt = signed_pakt(self._deployment_id, self._environment, activation, receipt.time_ms)
        if self._pakt and activation.signed_at_ms <= self._pakt.signed_at_ms:
            fail("the activation was not signed after the account's last one")
        grant = to_grant(activation, pakt)
        grant.signed_at_ms = activation.signed_at_ms
        return grant

    def _decide(
        self, inputs: ReceiptInputs, evidence: Mapping[bytes, bytes], receipt: Receipt
    ) -> tuple[bytes, bool]:
        """The request's hash, and whether the verdict was recomputed."""
        pakt, proposal, now_ms = self._pakt, inputs.proposal, receipt.time_ms
        if pakt is None:
            fail("the chain does not start with the owner's activation")
        if proposal.account_id != self.account_id:
            fail("the proposal is for another account")
        at_hand = {_query_of(piece): piece for piece in evidence.values()}
        recorded = pakt.inputs(self._usage, at_hand, now_ms)
        usage: Usage | None
        if rules_version_of(receipt) == RULES_VERSION:
            usage = verdicts.recomputed(self._deployment_id, proposal, pakt, recorded, receipt.outcome)
        else:
            verdicts.require_attested(evidence.values(), recorded.policy, now_ms)
            usage = verdicts.recomputed_from_older(
                self._deployment_id, proposal, pakt, recorded, receipt.outcome
            )
        self._usage = usage or self._usage
        request_hash = identity.request_hash(
            self._deployment_id, self.account_id, proposal.pakt_root, proposal.intent
        )
        return request_hash, usage is not None


def _query_of(signed: bytes) -> bytes:
    return decode(Evidence, decode(Signed, signed).payload).query
