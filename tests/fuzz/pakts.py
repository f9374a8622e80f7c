"""A Pakt as bytes, as a draft and as an agent config. The `ssz` package is the second opinion."""

import json
from decimal import Decimal

import ssz as other_ssz

from pakt import drafting
from pakt.drafting.registry import Registry
from pakt.inputs import parse_json
from pakt_enclave.artifact import ssz
from pakt_proto.faults import Fault
from pakt_simulator.hyperliquid import Venue
from tests.drafting.draft_kit import PAKT, reference_artifact
from tests.fuzz import mutation
from tests.fuzz.target import Target
from tests.fuzz.world import BUILDER, NOW_MS, drafts, encoded


class PaktBytes(Target):
    def __init__(self, _):
        self.seeds = [drafting.compile_draft(draft)[1].canonical_ssz for draft in drafts().values()]

    def mutate(self, random, data):
        """Half the edits are to one constraint, with the offsets around it put right."""
        if random.random() < 0.5:
            return mutation.raw(random, data)
        try:
            version, valid_until, rows = other_ssz.decode(data, PAKT)
        except Exception:
            return random.choice(self.seeds)
        spare = random.choice(other_ssz.decode(random.choice(self.seeds), PAKT)[2])

        def edit(row):
            kind, scope, params = row
            return random.choices(
                [
                    (kind, scope, mutation.raw(random, bytes(params))),
                    (kind, mutation.raw(random, bytes(scope or spare[1]))[:128], params),
                    (random.randrange(64), scope, params),
                    spare,
                ],
                [6, 1, 1, 1],
            )[0]

        return other_ssz.encode((version, valid_until, mutation.in_list(random, rows or [spare], edit)), PAKT)

    def parse(self, data):
        return ssz.decode(data)

    def check(self, data, parsed):
        pakt, root = parsed
        draft = json.loads(encoded(drafting.to_draft(pakt)))
        assert reference_artifact(draft) == (data, root)
        try:
            assert drafting.compile_draft(draft)[0] == pakt
        except Fault as fault:
            # Only drafting checks an address's checksum. To the enclave it is text that a plan must match.
            assert "Bitcoin mainnet address" in fault.message, fault


class Drafts(Target):
    def __init__(self, _):
        self.registry = Registry(Venue(lambda: NOW_MS).info)
        self.seeds = [encoded(draft) for draft in drafts().values()]

    def parse(self, data):
        draft = drafting.source_of(parse_json(data, "the draft"), self.registry).draft
        return draft, *drafting.compile_draft(draft)

    def check(self, data, parsed):
        draft, pakt, artifact = parsed
        assert reference_artifact(draft) == artifact
        assert ssz.decode(artifact.canonical_ssz) == (pakt, artifact.root)
        resaved = json.dumps(json.loads(data), indent=1, sort_keys=True).replace("\n", "\r\n")
        assert self.parse(resaved.encode("utf-8-sig"))[1] == pakt
        try:
            bundle = drafting.review(draft, registry=self.registry, equity_usd=1000)
        except Fault as fault:
            assert "valid_until" in fault.message, fault
            return ["expired"]
        assert artifact.root.hex() in drafting.render(bundle)
        return ["reviewed"]


class AgentConfigs(Drafts):
    # Each field's constraint, its field there, and how many of that field's units make one.
    _LIMITS = (
        ("max_leverage", "leverage_setting_cap", "max_x", 1),
        ("max_position_size_usd", "open_size_cap", "max_usd_micro", 10**6),
        ("max_total_exposure_usd", "total_exposure_cap", "max_usd_micro", 10**6),
        ("max_open_volume_per_day_usd", "daily_open_volume_cap", "max_usd_micro", 10**6),
        ("min_equity_usd", "equity_floor", "floor_usd_micro", 10**6),
        ("min_distance_to_liquidation_pct", "liquidation_distance", "min_bps", 100),
        ("max_funding_rate_bps_against", "funding_rate_cap", "max_micro_per_hour", 100),
        ("max_daily_loss_usd", "daily_loss_cap", "max_usd_micro", 10**6),
        ("max_total_loss_usd", "total_loss_cap", "max_usd_micro", 10**6),
    )

    def __init__(self, directory):
        super().__init__(directory)
        numbers = dict(
            zip(
                (row[0] for row in self._LIMITS),
                (5, 250.5, "1000", 5000, "0.01", 7.5, 1, 75.5, "300"),
                strict=True,
            )
        )
        rest = {"allowed_sides": ["long"], "require_stop_loss": False, "valid_until": str(2**40)}
        rest["builder_code"] = {"address": BUILDER, "fee_tenths_bp": 5}
        self.seeds = [
            encoded({"allowed_markets": ["BTC"]}),
            encoded({"allowed_markets": ["eth-usd", "PAXG"], **numbers}),
            encoded({"allowed_markets": ["BTC-USD", "ETH"], **numbers, **rest}),
        ]

    def check(self, data, parsed):
        """Each limit is exactly the number that was written."""
        config = json.loads(data, parse_float=str)
        entries = {entry["kind"]: entry for entry in parsed[0]["constraints"]}
        for name, kind, field, units in self._LIMITS:
            if config.get(name) is not None:
                assert int(entries.get(kind, {}).get(field, 0)) == Decimal(config[name]) * units, name
        return super().check(data, parsed)
