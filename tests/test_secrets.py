"""No seed or key leaves its own file, and those files are private."""

import json
import os
import sqlite3
import stat
from base64 import b64encode, urlsafe_b64encode
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3
from google.protobuf.text_encoding import CEscape

from pakt import Fault, owner
from pakt_enclave.keys import Keys
from pakt_enclave.platform.simulated import SimulatedPlatform
from pakt_proto import domains
from pakt_proto.sealing import derive
from pakt_proto.signing import address_of
from pakt_proto.v1 import pakt_service_pb2 as rpc
from pakt_simulator.sandbox import Sandbox
from tests.kit import run_pakt
from tests.trading.actions import ask, ioc, order, refused, signed

BUY = order(ioc())
METRICS = ("--metrics-listen", "127.0.0.1:0")
# The only place where each may stand. The seed, and all that derives from it, has none.
HOMES = {
    ("attestor key", "attestor/attestor.key"),
    ("witness key", "attestor/witness.key"),
    ("machine secret", "host/simulated-platform/sealing-secret.v1"),
    ("owner key", "profile.json"),
    ("proposer key", "profile.json"),
}


def spellings(secret):
    """Of each half, so that a key that is cut short or split over two lines is found too."""
    yield str(int.from_bytes(secret, "big")).encode()
    for half in (secret[:16], secret[16:]):
        yield from (half, half.hex().encode(), half.hex().upper().encode())
        for escaped in (repr(half)[2:-1], CEscape(half, as_utf8=False)):
            yield from (escaped.encode(), json.dumps(escaped)[1:-1].encode())
        # Base64 depends on where in a longer value the bytes begin.
        for start in range(3):
            yield from (encode(half[start : start + 12]) for encode in (b64encode, urlsafe_b64encode))


def leaks(secrets, places):
    return {
        (name, place)
        for name, secret in secrets.items()
        for spelling in spellings(secret)
        for place, content in places.items()
        if spelling in content
    }


class SandboxWithMetrics(Sandbox):
    def start_attestor(self, name, *flags):
        return super().start_attestor(name, *flags, *METRICS)

    def start_host(self, flags):
        return super().start_host(flags=[*flags, *METRICS])


class Tap:
    """Keeps every reply and fault that a host gives its client."""

    def __init__(self, host):
        self._host, self.replies, self.faults = host, [], []

    def __getattr__(self, name):
        def call(*request):
            try:
                reply = getattr(self._host, name)(*request)
            except Fault as fault:
                self.faults.append(fault)
                raise
            self.replies.append(reply.SerializeToString() if reply else b"")
            return reply

        return call


def scrape(sandbox):
    return b"".join(
        urllib3.request("GET", f"http://{party.ready['metrics_address']}/metrics").data
        for party in (sandbox.host, sandbox.attestor)
    )


def files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def witness_rows(directory):
    """A value may lie across two pages of the file, so the rows are searched as well."""
    with closing(sqlite3.connect(f"file:{directory}/attestor/witness.db?mode=ro", uri=True)) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {
            f"table {table}": b"\n".join(
                value if isinstance(value, bytes) else str(value).encode()
                for row in database.execute(f"SELECT * FROM {table}")
                for value in row
            )
            for table in tables
        }


def cause_faults(sandbox, trader):
    host, stranger = sandbox.connection.host, sandbox.connection.account(trader.profile.owner)
    for attempt in (
        lambda: stranger.propose(trader.root, trader.action(BUY)),
        lambda: trader.account.propose(bytes(32), trader.action(BUY)),
        lambda: trader.account.sign_digest(trader.root, bytes(32), trader.action(BUY)),
        lambda: owner.export_key(trader.account, owner.key_signer(trader.profile.proposer_key)),
        lambda: host.GetAttestation(rpc.GetAttestationRequest(challenge=b"short")),
    ):
        with pytest.raises(Fault):
            attempt()
    sandbox.venue.set_outage("all", "nonsense")
    with pytest.raises(Fault):
        ask(trader, BUY)
    sandbox.venue.set_outage(None)


def run_commands(sandbox, scratch):
    """Those that handle a key, with their key files whole and damaged."""
    profile = ("--profile", sandbox.profile_path)
    outputs = [
        run_pakt(*profile, "receipts", "export", command=sandbox.command),
        run_pakt("deployment", "show", "--dir", sandbox.home.directory),
    ]
    assert [each.returncode for each in outputs] == [0, 0]

    # A parser that quotes what it could not read would quote a key.
    document = json.loads(sandbox.profile_path.read_text())
    (scratch / "profile.json").write_text(json.dumps(document | {"owner_key": document["owner_key"] + "z"}))
    outputs.append(run_pakt("--profile", scratch / "profile.json", "receipts", "export"))
    (scratch / "attestor.key").write_bytes((sandbox.directory / "attestor/attestor.key").read_bytes()[:-9])
    outputs.append(run_pakt("attestor", "--dir", scratch))
    assert "owner_key" in outputs[2].stderr and "attestor.key is damaged" in outputs[3].stderr
    return "".join(each.stdout + each.stderr for each in outputs).encode()


def secrets_of(sandbox, wallet, exported):
    """Opened as only the enclave could, had the machine's secret not been a file."""
    home, profile = sandbox.home, sandbox.trader.profile
    platform = SimulatedPlatform(home.platform_directory, sandbox.pins.mrenclave[0])
    keys = Keys.unseal(platform, home.load()[1])
    seed, channel = keys.secret.seed, keys.signing_key.ecdh(sandbox.pins.witness_key)
    delegated_key = keys.account_key(sandbox.trader.account.id)
    assert keys.account_key(wallet.account.id) == exported
    assert address_of(delegated_key.public_key) == profile.key_address
    secrets = {
        "seed": seed,
        "deployment key": keys.signing_key.secret,
        "delegated key": delegated_key.secret,
        "wallet key": exported.secret,
        "state key": derive(seed, domains.STATE + keys.id),
        "channel secret": channel,
        "commit key": derive(channel, domains.COMMITS + keys.id),
        "sealing key": platform.sealing_key(),
        "machine secret": (home.platform_directory / "sealing-secret.v1").read_bytes(),
        "owner key": profile.owner_key,
        "proposer key": profile.proposer_key,
    }
    for name in ("attestor", "witness"):
        document = json.loads((sandbox.directory / f"attestor/{name}.key").read_text())
        secrets[f"{name} key"] = bytes.fromhex(document["private_key"][2:])
    return secrets


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    # With no mask, a private mode is the product's own doing.
    mask = os.umask(0)
    try:
        with SandboxWithMetrics(tmp_path_factory.mktemp("secrets") / "sandbox") as sandbox:
            yield exercise(sandbox, tmp_path_factory.mktemp("scratch"))
    finally:
        os.umask(mask)


def exercise(sandbox, scratch):
    tap = sandbox.connection.host = Tap(sandbox.connection.host)
    wallet, metrics = sandbox.add_trader(kind="wallet"), b""
    exported = owner.export_key(wallet.account, wallet.sign)
    for restart in (True, False):
        for trader in (sandbox.trader, wallet):
            signed(ask(trader, BUY))
            refused(ask(trader, order(ioc(size="0.002"))), "trade_size_cap")
            trader.account.context()
            list(trader.account.receipt_pages(with_evidence=True))
        cause_faults(sandbox, wallet)
        metrics += scrape(sandbox)
        sandbox.clock.advance(61)
        if restart:
            sandbox.attestor.kill()
            sandbox.host.stop()
            sandbox.attestor.start()
            sandbox.host.start()
    wallet.disable()

    places = {
        "commands": run_commands(sandbox, scratch),
        "replies": b"".join(tap.replies),
        "faults": "\n".join(map(str, tap.faults)).encode(),
        "metrics": metrics,
        "command lines": "".join(
            str(party.process.args) for party in (sandbox.host, sandbox.attestor)
        ).encode(),
        **files(sandbox.directory),
        **witness_rows(sandbox.directory),
    }
    return SimpleNamespace(sandbox=sandbox, places=places, secrets=secrets_of(sandbox, wallet, exported))


def test_no_secret_appears_outside_its_own_file(run):
    assert leaks(run.secrets, run.places) == HOMES
    # The search had something to read.
    for place, content in [
        ("host.log", b"stopped"),
        ("attestor.log", b"listening"),
        ("metrics", b'pakt_decisions_total{status="signed_not_submitted"}'),
        ("metrics", b"pakt_venue_up"),
        ("faults", b"evidence_unavailable"),
        ("replies", b"expiresAfter"),
        ("commands", b"SIGNED_NOT_SUBMITTED"),
        ("table receipts", b"expiresAfter"),
        ("host/sealed-seed.json", b"sealed_seed"),
    ]:
        assert content in run.places[place], place


def test_secret_files_are_private(run):
    directory = run.sandbox.directory
    modes = {path.relative_to(directory): stat.S_IMODE(path.stat().st_mode) for path in directory.rglob("*")}
    assert {Path(home) for _, home in HOMES} < set(modes)
    for path, mode in modes.items():
        if path.parts[0] in ("host", "attestor", "profile.json"):
            assert mode == (0o700 if (directory / path).is_dir() else 0o600), path
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    "write",
    [
        lambda seed: b"\0" + seed,
        lambda seed: f"0x{seed.hex()[:40]}...".encode(),
        lambda seed: seed.hex().upper().encode(),
        lambda seed: json.dumps({"message": f"bad value {seed!r}"}).encode(),
        *(lambda seed, offset=offset: b64encode(bytes(offset) + seed + b"more") for offset in range(3)),
    ],
)
def test_the_search_finds_a_seed_however_it_is_written(run, write):
    log = run.places["host.log"] + write(run.secrets["seed"])
    assert leaks(run.secrets, {"host.log": log}) == {("seed", "host.log")}


def test_the_search_finds_a_key_that_reaches_the_witness(run):
    account, directory = run.sandbox.trader.account, run.sandbox.directory
    receipt_id = next(each.result.receipt_id for each in account.receipts() if each.result.signed)
    account.record_completion(receipt_id, event="submitted", reason=run.secrets["wallet key"].hex())
    assert leaks(run.secrets, witness_rows(directory)) == {("wallet key", "table annotations")}
    assert ("wallet key", "attestor/witness.db-wal") in leaks(run.secrets, files(directory))
