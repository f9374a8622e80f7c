"""`pakt draft` as a process."""

import json
import subprocess
import sys

from coincurve import PrivateKey

from pakt.profile import Profile
from pakt_simulator.hyperliquid import Venue, VenueServer


def draft(*arguments, stdin="", python=()):
    command = [sys.executable, *python, "-m", "pakt", "draft", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, env={"PYTHONUTF8": "1"})


def test_a_template_is_reviewed_without_loading_a_network_client():
    result = draft("balanced", "--full", python=["-X", "importtime"])
    assert result.returncode == 0
    assert "ALLOWED" in result.stdout and "\nNOT ALLOWED\n" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pakt.drafting" in imported and not {"grpc", "urllib3"} & imported


def test_a_saved_draft_gives_the_same_root_and_is_never_overwritten_or_rescaled(tmp_path):
    saved = tmp_path / "draft.json"
    bundle = json.loads(draft("cautious", "--deposit", 500, "--output", saved, "--json").stdout)
    assert list(bundle) == ["summary", "pakt_root", "draft", "canonical_ssz", "examples"]
    assert bundle["summary"]["max_loss_usd_micro"] == 106_140_000
    assert draft("balanced", "--output", saved).returncode == 2
    assert json.loads(draft(saved, "--deposit", 500, "--json").stdout) == bundle


def test_a_config_is_resolved_at_the_venue():
    config = '{"allowed_markets": ["xyz:TSLA"]}'
    with VenueServer(Venue()) as server:
        assert (
            "xyz:TSLA (asset 110001)"
            in draft("-", "--full", "--hyperliquid-url", server.url, stdin=config).stdout
        )
        server.venue.set_outage(["perpDexs", "metaAndAssetCtxs"])
        down = draft("-", "--hyperliquid-url", server.url, stdin=config)
        assert down.returncode == 3 and "cannot read Hyperliquid's perpDexs" in down.stderr
        assert "The assets were not checked" in draft("balanced", "--hyperliquid-url", server.url).stdout


def test_a_profile_gives_keys_and_network_to_a_template_but_not_to_a_draft(tmp_path):
    attestor, path, saved = (
        PrivateKey().public_key.format(),
        tmp_path / "profile.json",
        tmp_path / "draft.json",
    )
    written = json.loads(draft("balanced", "--output", saved, "--json").stdout)
    with VenueServer(Venue(testnet=True)) as server:
        Profile(
            mrenclave=[bytes(32)],
            witness_key=attestor,
            attestor_key=attestor,
            host="127.0.0.1:1",
            hyperliquid_url=server.url,
            network="testnet",
            owner=b"o" * 20,
            key_address=b"k" * 20,
        ).save(path)
        bundle = json.loads(draft("cautious", "--profile", path, "--json").stdout)
        assert (
            json.loads(draft(saved, "--profile", path, "--json").stdout)["pakt_root"] == written["pakt_root"]
        )
    identity, oracle = bundle["draft"]["constraints"][:2]
    assert (identity["agent_key"], identity["master_key"]) == ("0x" + "6b" * 20, "0x" + "6f" * 20)
    assert oracle["pubkey"] == f"0x{attestor.hex()}"
    assert "Trading BTC (asset 3), ETH (asset 4) on hyperliquid_testnet." in bundle["summary"]["allowed"]
    assert bundle["summary"]["warnings"] == []


def test_bad_input_is_one_line():
    for arguments, stdin, message in [
        (["-"], '{"allowed_markets": ["BTC"]}', "give --hyperliquid-url or --profile"),
        (["-"], '{"version": 1, "version": 1}', 'the key "version" twice'),
        (["balanced", "--testnet"], "", "give --hyperliquid-url"),
        (["balnced"], "", "neither a file nor a template (cautious, balanced"),
    ]:
        result = draft(*arguments, stdin=stdin)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert message in result.stderr


def test_the_review_is_short_and_can_be_set_against_another():
    shown = draft("bot", "--replaces", "perps-agent").stdout
    assert shown.startswith("IN SHORT\n") and "ALLOWED" not in shown
    assert "LOOSER THAN BEFORE\n  + Markets added: SOL.\n  + Daily loss cap: $100 → $200.\n" in shown
