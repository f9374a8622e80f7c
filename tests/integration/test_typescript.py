"""examples/typescript, built from its lock file and run against real processes."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pakt.profile import Access
from tests.kit import run_pakt

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/typescript"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A copy beside nothing but the .proto files and the docs."""
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    root = tmp_path_factory.mktemp("typescript")
    for part in ("examples/typescript", "proto/schema", "docs/vectors"):
        shutil.copytree(
            ROOT / part, root / part, ignore=shutil.ignore_patterns("node_modules", "dist", "generated")
        )
    for command in ("ci --ignore-scripts --no-audit --no-fund --prefer-offline", "run build"):
        done = run(root / "examples/typescript", "npm", *command.split())
        assert done.returncode == 0, done.stdout + done.stderr
    return root / "examples/typescript"


def run(directory, *command):
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=200)


def run_with(built, profile, directory):
    profile.save(directory / "profile.json", replace=True)
    return run(built, "node", "dist/main.js", directory / "profile.json")


def write_certificate(directory):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=host")
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    (directory / "host.pem").write_bytes(
        builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (directory / "host.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


def test_the_lock_file_names_no_private_registry():
    packages = json.loads((EXAMPLE / "package-lock.json").read_text())["packages"]
    sources = [each["resolved"] for each in packages.values() if "resolved" in each]
    assert [url for url in sources if not url.startswith("https://registry.npmjs.org/")] == []
    assert all("integrity" in each for name, each in packages.items() if name)


def test_it_matches_the_published_vectors(built):
    done = run(built, "node", "--test-reporter=tap", "dist/vectors.test.js")
    assert done.returncode == 0 and "# pass 6" in done.stdout, done.stdout


def test_it_activates_trades_and_is_refused_over_tls(built, sandbox, tmp_path):
    write_certificate(tmp_path)
    access = tmp_path / "access.json"
    for tenant in ("example", "other"):
        scope = ["--tenant", tenant, "--for", "host", "--label-prefix", f"{tenant}/"]
        assert run_pakt("access", "issue", access, *scope, "--token-file", tmp_path / tenant).returncode == 0
    flags = [
        "--tls-certificate",
        tmp_path / "host.pem",
        "--tls-key",
        tmp_path / "host.key",
        "--access-file",
        access,
    ]
    # The one self-signed certificate also stands for a client and its authority.
    scope = ["--tenant", "example", "--for", "host", "--label-prefix", "example/"]
    assert run_pakt("access", "issue", access, *scope, "--certificate", tmp_path / "host.pem").returncode == 0
    flags += ["--mtls-listen", "127.0.0.1:0", "--client-ca", tmp_path / "host.pem"]
    host = sandbox.start_host("guarded", flags=flags)
    profile = sandbox.pins.changed(host=host.address.replace("127.0.0.1", "localhost"))

    done = run_with(built, profile.changed(host_access=Access(ca="host.pem", token_file="example")), tmp_path)
    assert done.returncode == 0, done.stderr
    owner = re.search("Owner (0x[0-9a-fA-F]{40})", done.stdout)[1]
    assert sandbox.venue.position(owner, "BTC") == Decimal("0.001")
    # The Python SDK verifies the same receipts on its own.
    account = sandbox.connection.account(bytes.fromhex(owner[2:]), "example/main")
    recorded = [(entry.result.status, entry.result.receipt_id) for entry in account.receipts()]
    assert [status for status, _ in recorded] == ["ACTIVATED", "SIGNED_NOT_SUBMITTED", "REFUSED_NOT_SIGNED"]
    assert re.findall(r"^([A-Z_]+) (\S+):", done.stdout, re.M) == recorded

    done = run_with(built, profile.changed(host_access=Access(ca="host.pem", token_file="other")), tmp_path)
    assert (done.returncode, done.stderr.split(":")[0]) == (1, "permission_denied")

    mutual = Access(ca="host.pem", certificate="host.pem", certificate_key="host.key")
    address = host.ready["mtls_address"].replace("127.0.0.1", "localhost")
    done = run_with(built, profile.changed(host=address, host_access=mutual), tmp_path)
    assert done.returncode == 0, done.stderr


def test_it_rejects_a_deployment_that_is_not_pinned(built, sandbox, tmp_path):
    done = run_with(built, sandbox.pins.changed(deployment_id=bytes(32)), tmp_path)
    assert (done.returncode, done.stderr) == (1, "verification_failed: the host serves another deployment\n")
