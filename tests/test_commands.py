"""The public commands, as scripts use them."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import urllib3

from pakt import Fault
from pakt.intents import parse_request
from tests.kit import SHARED, needs_shared, run_pakt


@contextmanager
def running_sandbox(directory, *options, command=(sys.executable, "-m", "pakt")):
    arguments = [*command, "sandbox", "--dir", str(directory), *options]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, cwd=directory.parent, start_new_session=True
    ) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()
            status = process.wait(60)
    assert status == 0
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def request(root, *, size="0.001", price="60000", legs=1, **extra):
    now = time.time_ns() // 10**6
    leg = {"asset": 0, "is_buy": True, "limit_px": price, "sz": size, "reduce_only": False}
    order = {
        "legs": [{**leg, "order_type": {"limit": {"tif": "ioc"}}}] * legs,
        "grouping": "na",
        "vault_address": None,
    }
    order |= {"nonce": now, "expires_after_ms": now + 50_000, **extra}
    return {"pakt_root": root, "intent": {"kind": "prepared_hyperliquid_order", "order": order}}


def propose(started, document, **options):
    return run_pakt("--profile", started["profile"], "propose", "-", "--json", stdin=document, **options)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with running_sandbox(tmp_path_factory.mktemp("commands") / "sandbox") as line:
        yield line


def test_an_order_is_signed_and_the_venue_fills_it(started, tmp_path):
    assert list(started) == [
        "profile",
        "pakt_root",
        "agent_address",
        "owner_address",
        "grpc",
        "hyperliquid_url",
    ]
    document = request(started["pakt_root"])
    done = propose(started, document)
    assert (done.returncode, done.json["status"]) == (0, "SIGNED_NOT_SUBMITTED")
    assert set(done.json) == {"status", "receipt_id", "submission_type", "submission", "digest", "signature"}
    reply = urllib3.request(
        "POST", started["hyperliquid_url"] + "/exchange", json=done.json["submission"]
    ).json()
    assert reply["response"]["data"]["statuses"][0]["filled"]["totalSz"] == "0.001"

    as_saved_on_windows = tmp_path / "order.json"
    as_saved_on_windows.write_text(
        json.dumps(document, indent=2, sort_keys=True), "utf-8-sig", newline="\r\n"
    )
    assert (
        run_pakt("--profile", started["profile"], "propose", as_saved_on_windows, "--json").stdout
        == done.stdout
    )


def test_a_refusal_exits_1_with_the_reason(started):
    done = propose(started, request(started["pakt_root"], size="0.25"))
    assert (done.returncode, done.json["status"]) == (1, "REFUSED_NOT_SIGNED")
    assert done.json["reason"].startswith("The order is worth $15,000, and the cap is $100")
    assert done.json["violations"][0].items() >= {"kind": "trade_size_cap", "limit": "100000000"}.items()


def test_a_fault_exits_3(started):
    done = propose(started, request("00" * 32))
    assert (done.returncode, done.json["error"]["code"]) == (3, "pakt_not_active")


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ('{"pakt_root": ', "not valid JSON"),
        (request("00" * 32, memo="hello"), "intent.order.memo: unknown field"),
        (request("00" * 32, price="4470.0"), 'limit_px is "4470.0": write "4470"'),
        (request("00" * 32, legs=11), "intent.order.legs: List should have at most 10 items"),
        (" " * 2_000_000, "over the limit"),
    ],
    ids=["malformed", "unknown field", "trailing zero", "11 legs", "oversized"],
)
def test_bad_input_exits_2_with_one_line(started, document, says):
    done = run_pakt("--profile", started["profile"], "propose", "-", stdin=document)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert says in done.stderr


def test_context(started):
    context = run_pakt("--profile", started["profile"], "context", "--json").json
    assert (context["pakt_root"], context["venue_account"]) == (
        started["pakt_root"],
        started["owner_address"],
    )
    assert [market["mark"] for market in context["markets"]] == ["60000", "3000", "4470"]
    assert (
        "BTC (0): mark 60000, opens 59760 to 60240"
        in run_pakt("--profile", started["profile"], "context").stdout
    )


def test_a_directory_serves_one_sandbox_at_a_time(started):
    done = run_pakt("sandbox", "--dir", os.path.dirname(started["profile"]))
    assert done.returncode == 2 and "another sandbox is running" in done.stderr


def test_the_same_directory_resumes_as_it_was_left(tmp_path):
    with running_sandbox(tmp_path / "sandbox", "--pakt", "cautious") as first:
        document = request(first["pakt_root"], size="0.0002")
        answer = propose(first, document).json
        assert run_pakt("--profile", first["profile"], "disable", "--yes").returncode == 0
    with running_sandbox(tmp_path / "sandbox", "--pakt", "cautious") as second:
        assert all(second[key] == first[key] for key in ("pakt_root", "agent_address", "owner_address"))
        assert propose(second, document).json == answer and answer["signature"]
        assert propose(second, request(second["pakt_root"])).json["error"]["code"] == "pakt_not_active"


def test_the_demo_tells_the_whole_story():
    shown = subprocess.run(
        [sys.executable, "-m", "pakt_simulator.demo"], capture_output=True, text=True, check=True
    ).stdout
    story = [
        "NOT ALLOWED",
        "ACTIVATED",
        "filled: 0.001 BTC",
        "The same bytes",
        "$15,000",
        "Disabled",
        "The receipts",
    ]
    places = [shown.index(part) for part in story]
    assert places == sorted(places)


@needs_shared
def test_orders_are_accepted_exactly_as_the_published_schema_says():
    import jsonschema

    schema = jsonschema.Draft202012Validator(
        json.loads((SHARED / "examples/propose_execution.schema.json").read_text())
    )
    example = json.loads((SHARED / "examples/propose_order.json").read_text())
    values = [
        None,
        True,
        0,
        1,
        -1,
        2**32,
        2**64 - 1,
        2**64,
        1.5,
        "",
        "0",
        "1",
        "1.0",
        "0.00000001",
        "0.000000001",
    ]
    values += ["na", "ioc", "Ioc", "1" * 30, "1" * 31, "AB" * 32, "ab" * 32, [], {}]

    def variations(node):
        yield from values
        if isinstance(node, dict):
            yield {**node, "extra": 1}
            for key, child in node.items():
                yield {name: value for name, value in node.items() if name != key}
                yield from ({**node, key: varied} for varied in variations(child))
        elif isinstance(node, list):
            yield from (node * 10, node * 11, *([varied] for varied in variations(node[0])))

    verdicts = set()
    for document in [example, *variations(example)]:
        try:
            accepted = bool(parse_request(document))
        except Fault:
            accepted = False
        assert accepted == schema.is_valid(document), document
        verdicts.add(accepted)
    assert verdicts == {True, False}


def test_output_survives_an_ascii_locale(monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = run_pakt("draft", "balanced")
    assert done.returncode == 0 and "3\\xd7" in done.stdout


@pytest.mark.parametrize(
    ("module", "unneeded"),
    [
        ("pakt.cli", {"pydantic", "google.protobuf", "grpc"}),
        ("pakt.cli.draft", {"grpc", "urllib3"}),
        ("pakt.connection", {"pakt.intents", "urllib3"}),
        ("pakt.timeline", {"pakt_enclave.constraints.coverage", "pakt_enclave.decide"}),
    ],
)
def test_a_short_command_imports_only_what_it_needs(module, unneeded):
    listing = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert unneeded.intersection(listing.split()) == set()
