"""The evidence service against the simulated venue, in process and on a fake clock."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from coincurve import PrivateKey

from pakt_attestor.evidence import EvidenceService
from pakt_attestor.hyperliquid import HyperliquidSource, Lifetimes
from pakt_proto import domains
from pakt_proto.faults import Fault
from pakt_proto.signing import open_statement
from pakt_proto.v1.attestor_service_pb2 import GetEvidenceRequest
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_MAINNET as MAINNET
from pakt_proto.v1.common_pb2 import CHAIN_HYPERLIQUID_TESTNET as TESTNET
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Evidence, EvidenceNeed, EvidenceQuery
from pakt_proto.v1.hyperliquid_pb2 import AccountQuery
from pakt_service.caches import Recent
from pakt_simulator.hyperliquid import Venue

KEY = PrivateKey()
START = 1_800_000_000_000
USER = "0x" + "11" * 20
BTC, ETH, TSLA, OIL = 0, 1, 110_001, 120_000


def user(number):
    return f"0x{number:040x}"


def _need(query, refresh, bounds):
    return EvidenceNeed(query=query.SerializeToString(), refresh=refresh, hyperliquid=bounds)


def market(asset=BTC, chain=MAINNET, refresh=False, **bounds):
    return _need(EvidenceQuery(hyperliquid_market={"chain": chain, "asset": asset}), refresh, bounds)


def account(who=USER, assets=(), dexes=(), all_dexes=False, refresh=False, **bounds):
    query = AccountQuery(
        chain=MAINNET, user=bytes.fromhex(who[2:]), assets=assets, dexes=dexes, all_dexes=all_dexes
    )
    return _need(EvidenceQuery(hyperliquid_account=query), refresh, bounds)


def facts_of(result, need):
    assert not result.HasField("fault"), result.fault
    evidence = open_statement(Evidence, KEY.public_key, domains.EVIDENCE, Signed.FromString(result.signed))
    assert (evidence.query, evidence.state_source_id) == (need.query, 7)
    return getattr(evidence, evidence.WhichOneof("facts"))


class Asker:
    def __init__(self, source, **options):
        self.service = EvidenceService(KEY, state_source_id=7, sources=[source], **options)

    def ask(self, *needs):
        return self.service.GetEvidence(GetEvidenceRequest(needs=needs)).results

    def facts(self, need):
        return facts_of(self.ask(need)[0], need)

    def fault(self, need, code="evidence_unavailable"):
        [result] = self.ask(need)
        assert (result.fault.code, result.signed) == (code, b"")
        return result.fault.message


class Rig(Asker):
    """`edit` may change or replace a reply."""

    def __init__(self, timeout_secs=8, dexes=None, **options):
        self.now = START
        metered = options.get("weight_per_minute", 1200) is not None
        self.venue = Venue(lambda: self.now, metered=metered, dexes=dexes)
        self.venue.fund(USER, 1000)
        self.requests = []
        self.edit = lambda request, reply: reply
        options = {"clock": lambda: self.now, "sleep": self.sleep} | options
        self.source = HyperliquidSource({MAINNET: self.info}, **options)
        super().__init__(self.source, timeout_secs=timeout_secs)

    def sleep(self, seconds):
        self.now += round(seconds * 1000)

    def info(self, request):
        self.requests.append(request)
        return self.edit(request, self.venue.info(request))

    def take(self):
        """The types requested since the last call; "time" for a clearinghouseState read only for that."""
        requests, self.requests = self.requests, []
        return ["time" if request.get("user") == user(0) else request["type"] for request in requests]


@pytest.fixture
def rig():
    return Rig()


def test_markets_share_one_read_and_keep_their_bytes_until_it_lapses(rig):
    first, other = rig.ask(market(), market(ETH))
    assert rig.take() == ["time", "metaAndAssetCtxs"]
    assert (facts_of(first, market()).mark_e8, first.reuse_ms) == (60_000 * 10**8, 3000)
    assert facts_of(other, market(ETH)).name == "ETH"
    rig.venue.set_mark("BTC", 61_000)
    rig.now += 2999
    [again] = rig.ask(market())
    assert (again.signed, again.reuse_ms, rig.take()) == (first.signed, 1, [])
    rig.now += 1
    assert rig.facts(market()).mark_e8 == 61_000 * 10**8


@pytest.mark.parametrize(
    ("asset", "why", "mark"),
    [
        (TSLA, "", 400),
        (3, "is delisted", 100),
        (188, "is isolated-only", 20),
        (OIL, "has non-USDC collateral", 70),
        (10_000, "is a spot market", 0),
        (100_000_010, "is an outcome market", 0),
        *[(asset, "does not exist", 0) for asset in (192, 100_000, 110_005, 990_000)],
    ],
)
def test_every_asset_gets_a_signed_market(rig, asset, why, mark):
    facts = rig.facts(market(asset))
    assert (facts.unsupported, facts.mark_e8, facts.time_ms) == (why, mark * 10**8, START)
    assert bool(facts.tiers) == bool(mark)


@pytest.mark.parametrize(("lag_ms", "expected"), [(700, START - 700), (-700, START)])
def test_a_fact_takes_the_earlier_of_the_venues_time_and_the_start_of_the_read(rig, lag_ms, expected):
    rig.venue.set_lag_ms(lag_ms)
    facts = rig.facts(account(assets=[BTC]))
    times = {facts.mode_time_ms, facts.fees_time_ms, facts.orders_time_ms, facts.positions_time_ms}
    assert times | {facts.settings[0].time_ms, rig.facts(market()).time_ms} == {expected}


def test_each_fact_is_read_when_it_lapses_and_positions_follow_orders_and_mode():
    rig = Rig(lifetimes=Lifetimes(positions_ms=25_000, mode_ms=40_000))
    need = account(assets=[BTC])
    first = rig.ask(need)[0]
    rig.take()
    assert (rig.ask(need)[0].signed, first.reuse_ms, rig.take()) == (first.signed, 25_000, [])
    for elapsed, reads, reuse_ms in [
        (25_000, ["clearinghouseState"], 5_000),
        (30_000, ["time", "frontendOpenOrders", "clearinghouseState"], 10_000),
        (40_000, ["time", "userAbstraction", "clearinghouseState"], 20_000),
    ]:
        rig.now = START + elapsed
        assert (rig.ask(need)[0].reuse_ms, rig.take()) == (reuse_ms, reads)


def test_positions_from_before_the_orders_are_not_used_after_a_failed_read(rig):
    rig.facts(account())
    rig.venue.set_position(USER, "BTC", "0.001")
    rig.venue.set_outage("frontendOpenOrders")
    rig.now += 1
    rig.fault(account(orders_ms=rig.now))
    rig.venue.set_outage(None)
    rig.edit = lambda request, reply: {} if request["user"] == USER and "time" in reply else reply
    rig.fault(account(orders_ms=rig.now))
    rig.edit = lambda request, reply: reply
    assert len(rig.facts(account(assets=[ETH])).positions) == 1


def test_positions_from_a_lagging_replica_are_read_again(rig):
    lags = [500]

    def lag_once(request, reply):
        if request["type"] == "clearinghouseState" and request["user"] == USER and lags:
            reply["time"] -= lags.pop()
        return reply

    rig.edit = lag_once
    facts = rig.facts(account())
    assert rig.take().count("clearinghouseState") == 2
    assert facts.orders_time_ms <= facts.positions_time_ms


def test_a_lifetime_of_zero_reads_once_for_every_call():
    rig = Rig(lifetimes=Lifetimes.uniform(0), weight_per_minute=None)
    for price in (50_000, 51_000):
        rig.venue.set_mark("BTC", price)
        rig.venue.set_equity(USER, price)
        btc, _, held = rig.ask(market(), market(ETH), account())
        assert facts_of(btc, market()).mark_e8 == price * 10**8
        assert facts_of(held, account()).dexes[0].cross_equity_usd_micro == price * 10**6
        assert (btc.reuse_ms, rig.take().count("metaAndAssetCtxs")) == (0, 1)


def test_a_clock_that_steps_back_does_not_prolong_facts(rig):
    rig.ask(market(), account())
    rig.now -= 10_000
    assert rig.facts(market()).time_ms == rig.facts(account()).fees_time_ms == rig.now


@pytest.mark.parametrize("fact", ["mode", "fees", "orders", "positions"])
def test_not_before_is_met_by_waiting_for_the_venue(rig, fact):
    rig.facts(account())
    rig.venue.set_lag_ms(600)
    facts = rig.facts(account(**{f"{fact}_ms": START + 500}))
    assert getattr(facts, f"{fact}_time_ms") >= START + 500
    assert facts.positions_time_ms >= max(facts.orders_time_ms, facts.mode_time_ms)


def test_not_before_applies_to_marks_and_to_settings_held_or_flat(rig):
    rig.venue.set_position(USER, "BTC", "0.001")
    rig.ask(market(), account(assets=[BTC, ETH]))
    for asset in (BTC, ETH):
        bound = rig.now + 1
        assert (
            rig.facts(account(assets=[BTC, ETH], settings_ms={asset: bound})).settings[asset].time_ms == bound
        )
    assert rig.facts(market(marks_ms=rig.now)).time_ms == rig.now


def test_a_bound_that_waiting_cannot_meet_fails_at_once(rig):
    assert "ahead of the attestor's clock" in rig.fault(market(marks_ms=START + 60_000))
    assert "ahead of the attestor's clock" in rig.fault(account(settings_ms={BTC: 2**64 - 1}))
    assert rig.take() == []
    rig.venue.set_lag_ms(60_000)
    assert "60000 ms short" in rig.fault(market(marks_ms=START))
    assert (rig.take(), rig.now) == (["time"], START)


def test_a_fake_clock_is_never_waited_for_in_real_time(monkeypatch):
    monkeypatch.setattr("time.sleep", pytest.fail)
    assert "1 ms ahead" in Rig(sleep=None).fault(market(marks_ms=START + 1))


def test_accounts_cannot_starve_marks_or_overspend(rig):
    answered = 0
    for second in range(180):
        rig.now = START + 1000 * second
        assert rig.now - rig.facts(market(marks_ms=rig.now - 9000)).time_ms < 8000
        [result] = rig.ask(account(user(second + 1), assets=[BTC]))
        assert result.signed or "budget is spent" in result.fault.message
        answered += bool(result.signed)
    # A cold read costs 84, and marks leave at most 720 a minute.
    assert 20 <= answered <= 24


def test_a_burst_of_accounts_does_not_spend_the_budget_on_half_reads(rig):
    rig.edit = lambda request, reply: threading.Event().wait(0.02) or reply
    results = rig.ask(*[account(user(number), assets=[BTC]) for number in range(1, 33)])
    assert sum(bool(result.signed) for result in results) >= 5


def test_polling_alone_serves_the_documented_number_of_accounts(rig):
    """Each asks once a minute, as the enclave does under a heartbeat of 15 minutes."""
    accounts, faults = 60, 0
    for turn in range(accounts * 45):
        rig.now = START + turn * 60_000 // accounts
        oldest = rig.now - 810_000
        bounds = dict.fromkeys(("mode_ms", "fees_ms", "orders_ms"), oldest) | {"settings_ms": {BTC: oldest}}
        needs = market(marks_ms=rig.now - 9000), account(user(turn % accounts + 1), [BTC], **bounds)
        served = all(rig.ask(need)[0].signed for need in needs)
        faults += turn >= accounts * 30 and not served
    assert faults < accounts * 15 // 100


def test_networks_behind_one_url_share_a_budget():
    venue = Venue(lambda: START)
    transports = {MAINNET: lambda request: venue.info(request), TESTNET: lambda request: venue.info(request)}
    for transport in transports.values():
        transport.url = "http://127.0.0.1/info"
    asker = Asker(HyperliquidSource(transports, clock=lambda: START, weight_per_minute=23))
    asker.facts(market())
    assert "budget is spent" in asker.fault(market(chain=TESTNET))


def test_refresh_reads_again_only_while_the_budget_is_ample(rig):
    rig.ask(account(assets=[BTC]))
    rig.take()
    rig.facts(account(assets=[BTC], refresh=True))
    assert rig.take() == ["clearinghouseState", "frontendOpenOrders", "activeAssetData", "clearinghouseState"]
    rig.facts(market(refresh=True))
    assert rig.take() == ["time", "metaAndAssetCtxs"]
    for _ in range(100):
        rig.facts(market(refresh=True))
        rig.facts(account(assets=[BTC], refresh=True))
    assert rig.venue.weight_used() <= 360
    rig.venue.set_outage("all")
    rig.fault(account(user(1)))
    assert "simulated outage" in rig.fault(market(refresh=True))
    assert rig.facts(market()).name == "BTC"


def test_marks_are_served_while_account_reads_are_down(rig):
    rig.venue.set_outage("frontendOpenOrders")
    held, btc = rig.ask(account(), market())
    assert "frontendOpenOrders" in held.fault.message
    assert facts_of(btc, market()).name == "BTC"


def test_a_standard_account_covers_the_usdc_dexes_asked_for(rig):
    rig.venue.fund(USER, 50, "xyz")
    rig.venue.set_position(USER, "xyz:TSLA", "-0.5")
    assert [dex.dex for dex in rig.facts(account()).dexes] == [0]
    for need in (account(dexes=[1, 2, 77]), account(all_dexes=True)):
        facts = rig.facts(need)
        assert [(dex.dex, dex.cross_equity_usd_micro) for dex in facts.dexes] == [(0, 10**9), (1, 50 * 10**6)]
        assert [(held.asset, held.size_e8) for held in facts.positions] == [(TSLA, -(10**8) // 2)]


def test_a_unified_account_has_every_usdc_dex_but_only_the_orders_asked_for(rig):
    rig.venue.set_account_mode(USER, "unified")
    rig.venue.set_position(USER, "xyz:TSLA", 1)
    rig.venue.rest_order(USER, "xyz:NVDA", True, 1, 100)
    facts = rig.facts(account())
    assert (facts.mode, facts.spot_usdc_micro, len(facts.orders)) == ("unifiedAccount", 10**9, 0)
    assert ([dex.dex for dex in facts.dexes], facts.positions[0].asset) == ([0, 1], TSLA)
    assert rig.take()[-3:] == ["clearinghouseState", "clearinghouseState", "spotClearinghouseState"]


def test_an_unsupported_mode_is_still_answered(rig):
    rig.venue.set_account_mode(USER, "portfolioMargin")
    assert rig.facts(account()).mode == "portfolioMargin"


def test_a_setting_comes_with_the_position_and_outlives_it(rig):
    rig.venue.set_leverage(USER, "BTC", 7)
    rig.venue.set_position(USER, "BTC", "0.001")
    need = account(assets=[BTC, 3, 192, 10_000, OIL, 990_000])
    [held] = rig.facts(need).settings
    rig.venue.set_position(USER, "BTC", 0)
    rig.now += 3000
    [flat] = rig.facts(need).settings
    assert (held.leverage, held.time_ms, flat) == (7, START, held)
    assert "activeAssetData" not in rig.take()


def test_ten_flat_assets_with_resting_orders_get_settings(rig):
    for slot in range(10, 22):
        rig.venue.rest_order(USER, f"SIM{slot}", True, 1, 50)
    facts = rig.facts(account(assets=[BTC]))
    assert len(facts.orders) == 12
    assert [setting.asset for setting in facts.settings] == [BTC, *range(10, 20)]


@pytest.mark.parametrize("listed_since", [True, False])
@pytest.mark.parametrize("has_position", [True, False])
def test_an_unknown_coin_forces_one_read_of_the_meta(rig, listed_since, has_position):
    def unlist(request, reply):
        if request["type"] == "metaAndAssetCtxs":
            return [reply[0] | {"universe": reply[0]["universe"][:1]}, reply[1][:1]]
        return reply

    rig.edit = unlist
    rig.facts(market())
    rig.take()
    if has_position:
        rig.venue.set_position(USER, "ETH", 1)
    else:
        rig.venue.rest_order(USER, "ETH", True, 1, 2000)
    if listed_since:
        rig.edit = lambda request, reply: reply
        facts = rig.facts(account())
        assert [*facts.positions, *facts.orders][0].asset == ETH
    else:
        assert "'ETH' is not in the dex's meta" in rig.fault(account())
    assert rig.take().count("metaAndAssetCtxs") == 1


def test_a_slow_account_holds_up_no_other_need():
    rig, release = Rig(timeout_secs=1), threading.Event()

    def stall(request, reply):
        if request.get("user") == USER:
            release.wait(30)
        return reply

    rig.edit = stall
    slow, other, btc = rig.ask(account(), account(user(1)), market())
    release.set()
    assert "did not answer within 1 s" in slow.fault.message
    assert other.signed and btc.signed


def test_concurrent_reads_of_one_fact_merge(rig):
    rig.edit = lambda request, reply: threading.Event().wait(0.01) or reply
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: rig.ask(account(assets=[BTC]), market()), range(8)))
    assert len({(held.signed, btc.signed) for held, btc in answers}) == 1
    reads = [kind for kind in rig.take() if kind != "time"]
    # Positions are read before the slow facts and after them.
    assert (len(reads), len(set(reads)), reads.count("clearinghouseState")) == (7, 6, 2)


def test_needs_that_waited_for_a_failing_read_share_its_failure(rig):
    rig.venue.set_outage("metaAndAssetCtxs")
    results = rig.ask(*map(market, range(20)))
    assert all("simulated outage" in result.fault.message for result in results)
    assert rig.take() == ["time", "metaAndAssetCtxs"]


@pytest.mark.parametrize(
    ("need", "code", "cause"),
    [
        (EvidenceNeed(query=b"\xff"), "invalid_request", "not a valid EvidenceQuery"),
        (EvidenceNeed(), "invalid_request", "empty"),
        (EvidenceNeed(query=market().query + b"\x78\x01"), "invalid_request", "does not know"),
        (account(assets=range(5000)), "invalid_request", "over the limit"),
        (account("0x1234"), "invalid_request", "query.user must be 20 bytes"),
        (market(chain=0), "invalid_request", "query.chain"),
        (market(chain=TESTNET), "execution_not_integrated", "testnet"),
        (EvidenceNeed(query=b"\x1a\x00"), "execution_not_integrated", "ethereum"),
    ],
)
def test_a_bad_need_fails_alone(rig, need, code, cause):
    bad, good = rig.ask(need, market())
    assert bad.fault.code == code
    assert cause in bad.fault.message
    assert good.signed


def test_a_call_holds_at_most_1024_needs(rig):
    assert len(rig.ask(*[market()] * 1024)) == 1024
    with pytest.raises(Fault, match="over the limit of 1024"):
        rig.ask(*[market()] * 1025)


def test_recent_forgets_the_key_used_longest_ago():
    made = []
    recent = Recent(2, lambda key: made.append(key) or key)
    assert [recent[key] for key in "abacab"] == list("abacab")
    assert made == list("abcb")
