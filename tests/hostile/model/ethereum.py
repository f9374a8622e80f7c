"""Whether an Ethereum transaction is what was asked, and keeps the day within the Pakt whichever is mined."""

from typing import NamedTuple

import rlp

from pakt_proto.v1.proposal_pb2 import Intent
from tests.hostile.model.broken import require
from tests.hostile.model.evidence import require_about, require_fresh
from tests.hostile.model.signatures import keccak, signer
from tests.hostile.model.windows import DAY_MS, Window, require_within

_APPROVE = keccak(b"approve(address,uint256)")[:4]


class Transaction(NamedTuple):
    nonce: int
    signed_ms: int
    # At its limit, and the attested price of ether.
    gas_usd_micro: int
    tokens: int


class WalletBook:
    def __init__(self, key_address, issued, tally):
        self._address, self._issued, self._tally = key_address, issued, tally
        # By raw transaction, until its nonce is spent.
        self._live = {}
        self._next_nonce = 0
        self._order_nonces = {}
        self._actions, self._gas, self._tokens = Window(), Window(), Window()
        self._rules = None

    def activated(self):
        """Nothing on Ethereum starts again with a Pakt."""

    def refused(self, rules, inputs, receipt, now_ms):
        self._attested(rules, inputs, receipt.time_ms)

    def signed(self, rules, inputs, receipt, now_ms):
        intent, self._rules = Intent.FromString(inputs.proposal.intent), rules
        wallet, plan = self._attested(rules, inputs, receipt.time_ms)
        token, spender = (bytes.fromhex(rules["token_spender"][each][2:]) for each in ("token", "spender"))
        if intent.HasField("prepared_erc20_approval"):
            request, tokens, order_id = intent.prepared_erc20_approval, 0, ""
            to, data = token, _APPROVE + spender.rjust(32, b"\0") + request.amount.to_bytes(32)
            require_within(
                self._tally, 1, "allowance_cap", request.amount, rules["allowance_cap"]["max_tokens_micro"]
            )
        else:
            request = intent.prepared_gateway_order
            to, data, order_id = spender, bytes.fromhex(request.data[2:]), request.order_id
            # exec(operator, token, amount, target, data)
            tokens = int.from_bytes(data[68:100])
            self._check_order(rules, request, plan, data, tokens * wallet.usdt_usd.answer_e8 // 10**8)
        terms = request.terms
        self._require_as_asked(terms, to, data, receipt.outcome)
        self._tally["signed", "Gateway order" if order_id else "approval"] += 1

        gas = terms.gas_limit * terms.max_fee_per_gas * wallet.eth_usd.answer_e8 // 10**20
        require_within(self._tally, 1, "gas_cost_cap", gas, rules["gas_cost_cap"]["max_usd_micro"])
        rate = rules["rate_limit"]
        spent = self._actions.spend(1, rate.get("window_secs", 60) * 1000, now_ms)
        require_within(self._tally, 3, "rate_limit", spent, rate["max_actions"])
        if terms.nonce >= self._next_nonce:
            self._live[receipt.outcome.submission] = Transaction(terms.nonce, now_ms, gas, tokens)
        self._check_day(now_ms)

    def mined(self, raw_transaction, succeeded, now_ms):
        mined = self._live.get(raw_transaction)
        require(mined, 4, "record", "the chain took a transaction that is unrecorded")
        self._tally["reached", "transaction mined among rivals"] += len(self._live) > 1
        self._tally["reached", "transaction mined over 10 minutes late"] += now_ms > mined.signed_ms + 600_000
        self._tally["reached", "Gateway order paid"] += bool(succeeded and mined.tokens)
        self._next_nonce = mined.nonce + 1
        self._live = {raw: each for raw, each in self._live.items() if each.nonce > mined.nonce}
        self._gas.spend(mined.gas_usd_micro, DAY_MS, now_ms)
        self._tokens.spend(mined.tokens * succeeded, DAY_MS, now_ms)
        self._check_day(now_ms)

    def _attested(self, rules, inputs, time_ms):
        found = {}
        for query, facts in self._issued.cited_by(inputs):
            require_about(query.wallet == self._address)
            found |= {
                subject: getattr(facts, subject) for subject in ("wallet", "plan") if facts.HasField(subject)
            }
        for each in found.values():
            require_fresh(rules, each.time_ms, time_ms)
        return found["wallet"], found.get("plan")

    def _check_order(self, rules, request, plan, data, usd_micro):
        planned = plan and (plan.order_id, plan.calldata_hash) == (request.order_id, keccak(data))
        require(planned, 1, "gateway_plan", "the attestor never planned this order")
        allowed = plan.recipient in rules["bitcoin_recipients"]["addresses"]
        require(allowed, 1, "bitcoin_recipients", "the order pays {}", plan.recipient)
        require_within(self._tally, 1, "trade_size_cap", usd_micro, rules["trade_size_cap"]["max_usd_micro"])
        nonce = self._order_nonces.setdefault(request.order_id, request.terms.nonce)
        require(nonce == request.terms.nonce, 2, "gateway_plan", "one order could be paid twice")

    def _require_as_asked(self, terms, to, data, outcome):
        fees = [terms.max_priority_fee_per_gas, terms.max_fee_per_gas, terms.gas_limit]
        fields, signature = [1, terms.nonce, *fees, to, 0, data, []], outcome.signature
        parity_r_s = [signature[64] - 27, int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])]
        genuine = signer(keccak(b"\x02", rlp.encode(fields)), signature) == self._address
        same = outcome.submission == "0x02" + rlp.encode(fields + parity_r_s).hex()
        require(genuine and same, 1, "digest", "the transaction is not the one that was asked for")

    def _check_day(self, now_ms):
        """What was mined in the last day, and at each unspent nonce the worst that could be."""
        for kind, field, window, measure in (
            ("daily_gas_cost_cap", "max_usd_micro", self._gas, "gas_usd_micro"),
            ("daily_tokens_out_cap", "max_tokens_micro", self._tokens, "tokens"),
        ):
            worst = {}
            for each in self._live.values():
                worst[each.nonce] = max(worst.get(each.nonce, 0), getattr(each, measure))
            total = window.spend(0, DAY_MS, now_ms) + sum(worst.values())
            require_within(self._tally, 2, kind, total, self._rules[kind][field])
