"""Agents that press against their limits and retry through any outage, and the audit of what they got."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random

from pakt import Fault
from pakt.intents import parse_intent
from pakt_attestation.export import export_lines
from pakt_attestation.receipts import verify_lines
from pakt_proto.limits import MAX_BATCH
from pakt_proto.signing import parse_public_key
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_proto.v1.proposal_pb2 import Intent
from pakt_proto.v1.receipt_pb2 import Receipt
from tests.kit import USD, minimal
from tests.operations.operations_kit import epoch_of
from tests.trading.actions import ioc, order

PATIENCE_SECS = 90
_ORDER_USD = 60
_LIFETIME_MS = 30_000
# The sandbox's clock gains this with each answer, so that windows and reservations keep turning over.
_SECS_PER_ANSWER = 0.25
_OUTAGES = {"unavailable", "recovery_required", "evidence_unavailable"}
_RACES = {"account_proof_in_progress", "state_conflict", "clock_skew"}


class Agent:
    """Buys $60 at a time and hoards the signatures. At most `room` of them may fall in any `window_ms`."""

    room: int
    window_ms: int

    def __init__(self, sandbox):
        self.trader = sandbox.add_trader(minimal(**self.limit()), deposit=10_000)
        # The encoded SignedReceipt that each encoded intent was answered with.
        self.answers = {}

    def next_intent(self):
        return self.trader.action(order(ioc()), _LIFETIME_MS)

    def take(self, result):
        pass

    def counted_ms(self, entry):
        """From when until when a signature takes up room."""
        return entry.receipt.time_ms, entry.receipt.time_ms + self.window_ms

    def audit_limit(self, signed):
        changes = sorted(
            change for entry in signed for change in zip(self.counted_ms(entry), (1, -1), strict=True)
        )
        held = 0
        for time_ms, change in changes:
            held += change
            assert held <= self.room, f"{self.limit()} was exceeded at {time_ms}"


class RateLimited(Agent):
    room, window_ms = 25, 60_000

    def limit(self):
        return {"rate_limit": {"max_actions": self.room, "window_secs": self.window_ms // 1000}}


class VolumeLimited(Agent):
    """Soon spent, so any later signature means that a crash reset it."""

    room, window_ms = 5, 86_400_000

    def limit(self):
        return {"daily_open_volume_cap": {"max_usd_micro": self.room * _ORDER_USD * USD}}


class ExposureLimited(Agent):
    room = 10

    def limit(self):
        return {"total_exposure_cap": {"max_usd_micro": self.room * _ORDER_USD * USD}}

    def counted_ms(self, entry):
        return entry.receipt.time_ms, entry.result.submission["expiresAfter"]


class Submitter(ExposureLimited):
    """Submits each signature, and sells everything once it has been refused."""

    must_exit, most_held = False, 0

    def position(self):
        return self.trader.sandbox.venue.position(self.trader.user, "BTC")

    def next_intent(self):
        if not (self.must_exit and self.position()):
            return super().next_intent()
        self.must_exit = False
        sale = ioc(size=f"{self.position().normalize():f}", buy=False, reduce=True)
        return self.trader.action(order(sale), _LIFETIME_MS)

    def take(self, result):
        self.must_exit = result.refused
        if result.signed:
            self.trader.submit(result)
            self.most_held = max(self.most_held, self.position())

    def audit_limit(self, signed):
        assert 0 < self.most_held <= self.room * Decimal("0.001"), f"the position reached {self.most_held}"


class Load:
    """Runs while in a `with` block, which ends once every request that was sent has its answer."""

    def __init__(self, sandbox, seed):
        self.sandbox, self._seed = sandbox, seed
        self.agents = [kind(sandbox) for kind in (RateLimited, VolumeLimited, ExposureLimited, Submitter)]
        # Answers by status, faults by code, and "recovered": stored before a crash and learnt after it.
        self.counts = Counter()
        self._lock = threading.Lock()

    def __enter__(self):
        self._stopping = self._abandoned = False
        self._pool = ThreadPoolExecutor(len(self.agents))
        self._runs = [
            self._pool.submit(self._run, agent, Random(f"{self._seed}/{index}"))
            for index, agent in enumerate(self.agents)
        ]
        return self

    def __exit__(self, kind, *_):
        self._stopping, self._abandoned = True, kind is not None
        self._pool.shutdown()
        if kind is None:
            for run in self._runs:
                run.result()

    def wait_for(self, what, more=1):
        target, deadline = self.counts[what] + more, time.monotonic() + PATIENCE_SECS
        while self.counts[what] < target:
            for run in self._runs:
                if run.done():
                    run.result()
            assert time.monotonic() < deadline, f"no more {what} after {PATIENCE_SECS} s: {self.counts}"
            time.sleep(0.005)

    def audit(self):
        for agent in self.agents:
            self._audit_record(agent)
            self._audit_replay(agent)
        first_epoch = self.sandbox.connection.enclave.witness.epoch
        assert epoch_of(self.sandbox) == first_epoch, "a crash was taken for a rollback"

    def _run(self, agent, random):
        while not self._stopping:
            waiting = [parse_intent(agent.next_intent()) for _ in range(random.choice((1, 1, 1, 3)))]
            deadline = time.monotonic() + PATIENCE_SECS
            while (waiting := self._ask(agent, waiting)) and not self._abandoned:
                assert time.monotonic() < deadline, f"no answer after {PATIENCE_SECS} s: {self.counts}"
                time.sleep(0.1)

    def _ask(self, agent, intents):
        """Returns the intents that have no answer yet."""
        trader, unanswered, sent_ms = agent.trader, [], self.sandbox.clock()
        proposals = [trader.account.proposal(trader.root, intent) for intent in intents]
        for intent, proposal, reply in zip(intents, proposals, self._send(proposals), strict=True):
            if isinstance(reply, Fault):
                assert reply.code in _OUTAGES | _RACES, reply
                unanswered.append(intent)
                with self._lock:
                    self.counts.update(["faults", reply.code.value])
                continue
            result = self.sandbox.connection.open_answer(proposal, reply)
            agent.answers[proposal.intent] = reply.receipt.SerializeToString()
            agent.take(result)
            with self._lock:
                self.sandbox.clock.advance(_SECS_PER_ANSWER)
                self.counts.update(["answers", "signed" if result.signed else "refused"])
                self.counts["recovered"] += Receipt.FromString(reply.receipt.receipt).time_ms < sent_ms
        return unanswered

    def _send(self, proposals):
        """Without the SDK's retries, which would hide faults."""
        host = self.sandbox.connection.host
        try:
            if len(proposals) == 1:
                return [host.ProposeExecution(rpc.ProposeExecutionRequest(proposal=proposals[0])).decision]
            results = host.ProposeBatch(rpc.ProposeBatchRequest(proposals=proposals)).results
        except Fault as fault:
            return [fault] * len(proposals)
        return [
            Fault.from_message(each.fault) if each.HasField("fault") else each.decision for each in results
        ]

    def _audit_record(self, agent):
        account, profile = agent.trader.account, agent.trader.profile
        entries = list(account.receipts())
        recorded = [entry.record.answer for entry in entries[1:]]
        assert set(agent.answers.values()) <= set(recorded), "a released answer is not recorded"
        assert len(recorded) == len(agent.answers), "a request was decided twice"
        assert [entry.receipt.sequence for entry in entries] == list(range(1, len(entries) + 1))
        lines = export_lines(
            self.sandbox.connection.enclave.deployment,
            parse_public_key(profile.witness_key, "witness_key"),
            account.id,
            account.receipt_pages(with_evidence=True),
            self.sandbox.connection.enclave.witness.time_ms,
        )
        chain = verify_lines(lines, profile.pins, account.name, profile.key_address)
        assert chain.last.sequence == len(entries)
        agent.audit_limit([entry for entry in entries if entry.result.signed])

    def _audit_replay(self, agent):
        trader, intents = agent.trader, list(agent.answers)
        for start in range(0, len(intents), MAX_BATCH):
            chunk = intents[start : start + MAX_BATCH]
            proposals = [trader.account.proposal(trader.root, Intent.FromString(each)) for each in chunk]
            for intent, reply in zip(chunk, self._send(proposals), strict=True):
                assert not isinstance(reply, Fault), reply
                assert reply.receipt.SerializeToString() == agent.answers[intent], (
                    "a retry got another answer"
                )
