import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from manifests.stage import CHECKOUT, SIMULATION_ONLY, app_sources
from pakt_enclave.platform.simulated import SimulatedPlatform, source_measurement, trust_root_of
from pakt_enclave.quotes import verify_quote
from pakt_host import gramine

needs_gramine = pytest.mark.skipif(not shutil.which("gramine-direct"), reason="gramine-direct is not on PATH")

PROBE = """
import sys, pathlib
import coincurve, google._upb._message, msgspec, remerkleable.complex, sha3
from pakt_enclave.platform.simulated import SimulatedPlatform
from pakt_enclave.quotes import verify_quote
platform = SimulatedPlatform(pathlib.Path(sys.argv[1]))
quote = platform.quote(sys.stdin.buffer.read())
verify_quote(quote, platform.collateral(), at=1_800_000_000, root_der=platform.trust_root)
sys.stdout.buffer.write(platform.sealing_key() + quote)
"""


def test_only_the_enclaves_code_is_staged():
    production, simulated = set(app_sources(simulated=False)), set(app_sources(simulated=True))
    assert {"pakt_enclave/platform/sgx.py", "pakt_enclave/quotes.py", "pakt_proto/__init__.py"} <= production
    assert simulated - production == simulated & set(SIMULATION_ONLY)
    assert not [name for name in production if "simulated" in name or "authority" in name]
    assert not [name for name in simulated if "rpc" in name or not name.endswith(".py")]


def test_exactly_what_the_production_enclave_imports_is_measured():
    script = """
import sys, pakt_enclave.entry_sgx, pakt_enclave.artifact.ssz
for name, module in sys.modules.items():
    if name.startswith("pakt"):
        print(name.replace(".", "/") + ("/__init__.py" if hasattr(module, "__path__") else ".py"))
"""
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert set(imported.stdout.split()) == set(app_sources(simulated=False))


def test_a_missing_gramine_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(gramine.GramineError, match="gramine-sgx is not on PATH"):
        gramine.production_launch(tmp_path)
    with pytest.raises(gramine.GramineError, match="gramine-direct is not on PATH"):
        gramine.simulated_launch(tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "manifests.build", "production"], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Gramine is not on PATH" in done.stderr


@needs_gramine
def test_a_missing_build_is_named(tmp_path, monkeypatch):
    with pytest.raises(gramine.GramineError, match="run `make enclave`"):
        gramine.production_launch(tmp_path)
    monkeypatch.setenv(gramine.SIMULATED_BUILD_VARIABLE, str(tmp_path))
    with pytest.raises(gramine.GramineError, match="run `make enclave-simulated`"):
        gramine.simulated_launch(tmp_path)


def build_in_new_checkout(checkout):
    for folder in ("enclave", "proto", "manifests", "requirements"):
        shutil.copytree(CHECKOUT / folder, checkout / folder, copy_function=shutil.copyfile)
    subprocess.run([sys.executable, "-m", "manifests.build", "production"], cwd=checkout, check=True)
    return checkout / "build/enclave"


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    return build_in_new_checkout(tmp_path_factory.mktemp("checkout"))


def start_direct(build):
    """Gramine sends the program's stderr to stdout."""
    command = ["gramine-direct", "pakt"]
    return subprocess.run(command, cwd=build, input="", capture_output=True, errors="replace")


@needs_gramine
def test_two_checkouts_give_one_measurement(production, tmp_path):
    other = build_in_new_checkout(tmp_path / "some where" / "else")
    first, second = (json.loads((build / "build.json").read_text()) for build in (production, other))
    assert first["mrenclave"] == second["mrenclave"]
    assert bytes.fromhex(first["mrenclave"]) == (other / "pakt.sig").read_bytes()[960:992]  # in SIGSTRUCT
    assert gramine.production_launch(other) == ([shutil.which("gramine-sgx"), "pakt"], other)


@needs_gramine
def test_the_production_build_refuses_to_run_without_sgx(production):
    done = start_direct(production)
    assert done.returncode != 0
    assert "only under gramine-sgx with DCAP attestation" in done.stdout


@needs_gramine
def test_edited_code_does_not_run(production, tmp_path):
    edited = shutil.copytree(production, tmp_path / "edited")
    archive = edited / "measured/app.zip"
    original = archive.read_bytes()
    assert b"found no SGX" in original
    archive.write_bytes(original.replace(b"found no SGX", b"FOUND NO SGX"))
    done = start_direct(edited)
    assert done.returncode != 0
    assert "No module named 'pakt_enclave'" in done.stdout


@needs_gramine
def test_sandboxes_share_one_simulated_build_and_match_native_runs(tmp_path):
    build = gramine.simulated_build()
    built_at = os.stat(build / "build.json").st_mtime_ns
    running = {}
    for directory in (tmp_path / "first", tmp_path / "sécond one"):
        argv, cwd = gramine.simulated_launch(directory)
        argv[-3:-1] = ["-c", PROBE]
        running[directory] = subprocess.Popen(argv, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for directory, process in running.items():
        output = process.communicate(b"r" * 64)[0]
        native = SimulatedPlatform(directory)
        assert output[:32] == native.sealing_key()
        verified = verify_quote(
            output[32:], native.collateral(), at=int(time.time()), root_der=trust_root_of(directory)
        )
        assert (verified.mrenclave, verified.report_data) == (source_measurement(), b"r" * 64)
    assert os.stat(build / "build.json").st_mtime_ns == built_at


@needs_gramine
def test_the_simulated_enclave_starts_and_exits_at_end_of_input(tmp_path):
    argv, cwd = gramine.simulated_launch(tmp_path, bytes(32))
    done = subprocess.run(argv, cwd=cwd, input=b"", capture_output=True)
    assert done.returncode == 0, done.stdout


@needs_gramine
def test_the_demo_runs_under_gramine():
    done = subprocess.run(
        [sys.executable, "-m", "pakt_simulator.demo", "--gramine"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for shown in ("under gramine-direct", "SIGNED_NOT_SUBMITTED", "REFUSED_NOT_SIGNED", "pakt_not_active"):
        assert shown in done.stdout
