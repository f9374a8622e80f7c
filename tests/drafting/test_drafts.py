"""What a draft may say, and the error when it says something else."""

import json
from pathlib import Path

import pytest
from eth_utils import to_checksum_address
from hypothesis import given, settings
from hypothesis import strategies as st

from pakt.drafting import TEMPLATES, compile_draft, load_draft, review, scaled, source_of, with_keys
from pakt_enclave.constraints.config import StateSourceConfig
from pakt_enclave.constraints.guards import ExitAllowance
from pakt_proto.faults import Code, Fault
from tests.drafting.draft_kit import ADDRESSES, BITCOIN_ADDRESSES, drafts, edited, ref

EXAMPLE = Path(__file__).parents[3] / "shared/examples/balanced.json"
MIXED_CASE = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"


def root(draft):
    return compile_draft(draft)[1].root


def plus(*entries):
    draft = load_draft("balanced")
    return draft | {"constraints": [*draft["constraints"], *entries]}


@pytest.mark.skipif(not EXAMPLE.exists(), reason="the example draft is absent")
def test_balanced_is_the_example():
    assert load_draft("balanced") == json.loads(EXAMPLE.read_text())


def test_every_other_perpetuals_template_allows_exits():
    without = [
        name for name in TEMPLATES if not compile_draft(load_draft(name))[0].policy().find(ExitAllowance)
    ]
    assert without == ["balanced", "usdt-gateway"]


def test_a_file_as_people_save_it_gives_the_same_root(tmp_path):
    draft = edited(trade_size_cap={"max_usd_micro": "100000000"}, rate_limit={"window_secs": 60})
    draft["constraints"][6]["assets"].reverse()
    draft["constraints"].reverse()
    text = json.dumps(draft, sort_keys=True, indent="\t").replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "draft.json").write_bytes(text.encode(encoding))
        assert root(load_draft(str(tmp_path / "draft.json"))) == root(load_draft("balanced"))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(ADDRESSES)
def test_a_checksummed_address_gives_the_same_root(address):
    spellings = (address, to_checksum_address(address), "0x" + address[2:].upper())
    assert len({root(edited(identity_config={"agent_key": each})) for each in spellings}) == 1


@pytest.mark.parametrize(
    "address",
    [
        "bc1zw508d6qejxtdg4y5r3zarvaryvaxxpcs",  # Witness version 2.
        "bc1pw508d6qejxtdg4y5r3zarvary0c5xw7kw508d6qejxtdg4y5r3zarvary0c5xw7kt5nd6y",  # Version 1, and 40 bytes.
        "bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqh2y7hd",  # Taproot with version 0's checksum.
        "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kemeawh",  # Version 0 with Taproot's.
        "131f7HCnMxFWMtTxbqEtSSUBXkynb2mQk",  # A hash of 19 bytes.
    ],
)
def test_a_bitcoin_address_of_an_unsafe_kind_is_rejected(address):
    with pytest.raises(Fault, match="not a Bitcoin mainnet address"):
        root(edited("usdt-gateway", bitcoin_recipients={"addresses": [address]}))


@pytest.mark.parametrize("address", BITCOIN_ADDRESSES)
def test_a_bitcoin_address_with_any_one_character_wrong_is_rejected(address):
    assert root(edited("usdt-gateway", bitcoin_recipients={"addresses": [address]}))
    typos = [address[:i] + "qp"[address[i] == "q"] + address[i + 1 :] for i in range(len(address))]
    for typo in (*typos, address[:-1], address.upper(), "1" + address):
        with pytest.raises(Fault, match=f"addresses: {typo} is mistyped"):
            root(edited("usdt-gateway", bitcoin_recipients={"addresses": [typo]}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"token_spender": {"chain_id": 8453}}, "chain_id must be 1"),
        ({"token_spender": {"token": "0x" + "33" * 20}}, "token must be USDT"),
        ({"token_spender": {"spender": "0x" + "33" * 20}}, "spender must be AllowanceHolder"),
        (
            {"allowed_assets": {"assets": [ref("0x" + "33" * 20, "ethereum_mainnet")]}},
            "this token and no other",
        ),
        ({"oracle_config": {"pubkey": "0x02" + "00" * 31 + "01"}}, "need one key"),
        ({"gas_cost_cap": None, "bitcoin_recipients": None}, "lacks bitcoin_recipients, gas_cost_cap"),
        ({"leverage_cap": {"max_centi_x": 1}}, "does not apply on ethereum_mainnet"),
    ],
)
def test_an_unsound_ethereum_pakt_is_rejected(change, message):
    with pytest.raises(Fault, match=message):
        root(edited("usdt-gateway", **change))


def test_scaling_moves_token_limits_and_leaves_gas():
    entries = {each["kind"]: each for each in scaled(load_draft("usdt-gateway"), factor=10)["constraints"]}
    assert entries["daily_tokens_out_cap"]["max_tokens_micro"] == 5_000_000_000
    assert entries["daily_gas_cost_cap"]["max_usd_micro"] == 50_000_000


def test_any_asset_defaults_to_mainnet():
    mainnet, testnet = (
        {"assets": "any", "chain": {"kind": f"hyperliquid_{n}"}} for n in ("mainnet", "testnet")
    )
    assert root(edited(allowed_assets={"assets": "any"})) == root(edited(allowed_assets=mainnet))
    assert root(edited(allowed_assets=testnet)) != root(edited(allowed_assets=mainnet))


BAD_DRAFTS = [
    (
        edited(trade_size_cap={"max_usd_micro": 1e8}),
        "constraints[7].max_usd_micro: Input should be a valid integer",
    ),
    (edited(trade_size_cap={"max_usd_micro": True}), "constraints[7].max_usd_micro: "),
    (edited(trade_size_cap={"max_usd_micro": "1e8"}), "constraints[7].max_usd_micro: "),
    (edited(trade_size_cap={"max_usd_micro": 2**64}), "constraints[7].max_usd_micro: "),
    (edited(trade_size_cap={"max_usd_micro": 0}), "constraints[7].max_usd_micro: must be from 1 to"),
    (edited(trade_size_cap={"max_usd": 1}), "constraints[7].max_usd: unknown field"),
    (edited(rate_limit={"max_actions": "10"}), "constraints[8].max_actions: "),
    (edited(rate_limit={"scope": ref(0)}), "constraints[8].scope: rate_limit cannot be scoped"),
    (edited(trade_size_cap={"scope": ref(-1)}), "constraints[7].scope: must be from 0"),
    (edited(trade_size_cap={"scope": ref(2)}), "trade_size_cap is scoped to asset 2, which is not allowed"),
    (
        edited(identity_config={"agent_key": MIXED_CASE[:-1] + "D"}),
        "constraints[0].agent_key: its mixed case",
    ),
    (edited(identity_config={"master_key": "0x12"}), "constraints[0].master_key: must be 0x and 40 hex"),
    (
        edited(identity_config={"master_key": "0x" + "0" * 40}),
        "constraints[0].master_key: must not be the zero",
    ),
    (edited(oracle_config={"pubkey": "0x05" + "11" * 32}), "constraints[1].pubkey: is not a secp256k1"),
    (edited(margin_mode={"required_mode": "isolated"}), "constraints[5].required_mode: must be cross"),
    (edited(allowed_assets={"assets": [ref(0), ref(0)]}), "constraints[6].assets: holds a duplicate"),
    (edited(allowed_assets={"assets": ["BTC"]}), "constraints[6].assets[0]: must be a JSON object"),
    (edited(allowed_assets={"assets": "all"}), 'constraints[6].assets: must be a list of assets, or "any"'),
    (edited(allowed_assets={"assets": []}), "allowed_assets must list at least one asset"),
    (edited(allowed_assets={"any_on_chain": 1}), "constraints[6].any_on_chain: unknown field"),
    (edited(allowed_assets={"assets": [ref(0, "solana")]}), "constraints[6].assets[0].chain.kind: must be"),
    (
        edited(allowed_assets={"assets": [ref(0), ref(MIXED_CASE)]}),
        "constraints[6].assets[1]: must be a venue index",
    ),
    (edited(allowed_assets={"assets": [ref(0), ref(0, "hyperliquid_testnet")]}), "allowed_assets must list"),
    (
        edited(allowed_assets={"assets": [ref(0) | {"oracle": {"kind": "chainlink"}}]}),
        "constraints[6].assets[0]: an asset of kind venue_index takes the oracle hyperliquid_mark",
    ),
    (
        edited(allowed_assets={"assets": "any", "chain": {"kind": "ethereum_mainnet"}}),
        'allowed_assets: "any" stands',
    ),
    (
        edited(effective_rate_collar={"min_rate_micro": 1_005_000}),
        "effective_rate_collar: min_rate_micro is above",
    ),
    (edited(heartbeat_config=None), "the Pakt lacks heartbeat_config"),
    (edited(require_stop_loss={}), "require_stop_loss: it needs protective_orders"),
    (plus({"kind": "leverage_cap"}), "constraints[15].max_centi_x: required"),
    (plus({"kind": "leverage_cap", "max_centi_x": 1}), "leverage_cap appears twice"),
    (
        plus({"kind": "levrage_cap"}),
        'constraints[15].kind: "levrage_cap" is unknown; did you mean leverage_cap?',
    ),
    (plus({"kind": []}), "constraints[15].kind: required"),
    (plus(3), "constraints[15]: must be a JSON object"),
    (plus(*[{}] * 242), "constraints: List should have at most 256"),
    (edited() | {"version": 2}, "version: must be 1"),
    (edited() | {"name": "mine"}, "name: unknown field"),
    ({"version": 1, "valid_until": 1}, "constraints: required"),
    ([], "a draft or agent config must be a JSON object"),
]


@pytest.mark.parametrize(("draft", "message"), BAD_DRAFTS, ids=range(len(BAD_DRAFTS)))
def test_a_bad_draft_is_an_error_that_names_the_field(draft, message):
    with pytest.raises(Fault) as caught:
        source_of(draft)
    assert caught.value.code is Code.INVALID_REQUEST
    assert caught.value.message.startswith(message)


def _slots(value):
    for key in (
        value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from _slots(value[key])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(drafts(), st.integers(0))
def test_any_json_in_any_place_is_accepted_or_an_invalid_request(generated, position):
    draft = json.loads(json.dumps(generated))
    slots = list(_slots(draft))
    parent, key = slots[position % len(slots)]
    for parent[key] in (None, True, -1, 0, 2**70, 1.5, "", "any", "\ud800", [], [[]], {}, {"kind": {}}):
        try:
            source_of(draft)
        except Fault as fault:
            assert fault.code is Code.INVALID_REQUEST


def test_with_keys_replaces_every_placeholder_in_a_copy():
    draft = load_draft("cautious")
    attestor = bytes.fromhex("0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798")
    keyed = with_keys(draft, agent_key=b"a" * 20, master_key=None, attestor_key=attestor, state_source_id=7)
    pakt = compile_draft(keyed)[0]
    source = pakt.policy().require(StateSourceConfig)
    assert (pakt.identity.agent_key, pakt.identity.master_key) == (b"a" * 20, None)
    assert (pakt.policy().oracle_key, source.pubkey, source.state_source_id) == (attestor, attestor, 7)
    assert review(keyed)["summary"]["warnings"] == []
    assert draft == load_draft("cautious")


def test_scaling_changes_dollar_limits_only_and_rounds_against_the_agent():
    expected = edited(
        trade_size_cap={"max_usd_micro": 33_330_000},
        collateral_movement={"max_out_usd_micro": 16_660_000},
        equity_floor={"floor_usd_micro": 16_670_000},
    )
    assert scaled(edited(), deposit_usd="333.33") == scaled(edited(), factor=0.33333) == expected
    for bad in (0, -1, "nan", "inf", "1,000"):
        with pytest.raises(Fault, match="deposit"):
            scaled(edited(), deposit_usd=bad)
