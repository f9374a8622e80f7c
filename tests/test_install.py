"""Installed outside the checkout and with no extra, from a wheel and from a git URL, Pakt works."""

import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.kit import run_pakt
from tests.test_commands import propose, request, running_sandbox

ROOT = Path(__file__).resolve().parents[1]
WITH_THE_SDK = """
import sys, pakt, pakt.hyperliquid_adapter, pakt.mcp.server
with pakt.hyperliquid_adapter.PaktExchange(sys.argv[1]) as exchange:
    print(exchange.market_open("BTC", True, 0.001)["status"])
"""


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def required_by(package):
    """What pip would install beside it, as this environment has them."""
    found, waiting = {}, [(package, "")]
    while waiting:
        needer, extra = waiting.pop()
        for needed in map(Requirement, needer.requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                for its_extra in ("", *needed.extras):
                    if (needed.name, its_extra) not in found:
                        found[needed.name, its_extra] = distribution(needed.name)
                        waiting.append((found[needed.name, its_extra], its_extra))
    return found.values()


def install(package, home):
    """Dependencies are borrowed from this environment, so that the test needs no network."""
    venv.create(home)
    python = home / "bin/python"
    site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    # A path in a .pth file is not searched for others, so the editable install of the checkout stays out.
    (site / "builders.pth").write_text(sysconfig.get_path("purelib"))
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run(python, "-m", "pip", "install", *offline, package)
    (site / "builders.pth").unlink()

    [installed] = distributions(name="pakt", path=[str(site)])
    for dependency in required_by(installed):
        for top in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(dependency.locate_file(top))
    assert run(python, "-P", "-c", "import pakt_enclave; print(pakt_enclave.__file__)").startswith(str(site))
    return [home / "bin/pakt"]


def test_a_plain_install_runs_the_sandbox_the_sdk_and_both_verifiers(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    command = install(wheel, tmp_path / "venv")

    with running_sandbox(tmp_path / "sandbox", command=command) as started:

        def pakt(*arguments, **options):
            done = run_pakt("--profile", started["profile"], *arguments, command=command, **options)
            assert done.returncode == 0, done.stderr
            return done.stdout

        signed = propose(started, request(started["pakt_root"]), command=command)
        assert signed.json["status"] == "SIGNED_NOT_SUBMITTED"
        assert run(tmp_path / "venv/bin/python", "-P", "-c", WITH_THE_SDK, started["profile"]) == "ok\n"
        assert pakt("attest", "verify").startswith("Verified a SIMULATED enclave")
        assert "1 activated, 2 signed" in pakt("receipts", "verify", "-", stdin=pakt("receipts", "export"))

    ethereum = run_pakt("sandbox", "--dir", tmp_path / "chain", "--pakt", "usdt-gateway", command=command)
    assert ethereum.returncode == 3 and "pakt[ethereum-simulator]" in ethereum.stderr


def test_a_sandbox_installed_from_git_signs(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    command = install(f"git+{ROOT.as_uri()}", tmp_path / "venv")
    with running_sandbox(tmp_path / "sandbox", command=command) as started:
        signed = propose(started, request(started["pakt_root"]), command=command)
        assert signed.json["status"] == "SIGNED_NOT_SUBMITTED"
