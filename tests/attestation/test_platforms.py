import hmac
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pakt_enclave
import pakt_proto
from pakt_enclave.platform import PlatformError, simulated
from pakt_enclave.platform.sgx import SgxPlatform
from pakt_enclave.platform.simulated import SimulatedPlatform, source_measurement, trust_root_of
from pakt_enclave.quotes import verify_quote

MEASUREMENT = bytes(range(32))


@pytest.fixture
def device(tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "attestation_type").write_bytes(b"dcap")
    (tmp_path / "my_target_info").write_bytes((MEASUREMENT + b"\x05").ljust(512, b"\0"))
    (tmp_path / "keys/_sgx_mrenclave").write_bytes(b"k" * 16)
    (tmp_path / "quote").write_bytes(b"a quote")
    return tmp_path


def test_sgx_reads_its_identity_and_quotes_from_the_device(device):
    platform = SgxPlatform(device)
    assert (platform.environment, platform.measurement) == ("sgx", MEASUREMENT)
    assert (platform.trust_root, platform.collateral()) == (None, "")
    assert platform.quote(b"r" * 64) == b"a quote"
    assert (device / "user_report_data").read_bytes() == b"r" * 64


def test_sgx_sealing_key_is_hkdf_of_the_mrenclave_key(device):
    extracted = hmac.digest(bytes(32), b"k" * 16, "sha256")
    expected = hmac.digest(extracted, b"pakt/v1/sealing-key/sgx/" + MEASUREMENT + b"\x01", "sha256")
    assert SgxPlatform(device).sealing_key() == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("attestation_type", None, "only under gramine-sgx"),
        ("attestation_type", b"none", "needs DCAP attestation, not 'none'"),
        ("my_target_info", (MEASUREMENT + b"\x07").ljust(512, b"\0"), "debug enclave"),
        ("my_target_info", b"", "must be 512 bytes"),
        ("keys/_sgx_mrenclave", b"", "must be 16 bytes"),
        ("keys/_sgx_mrenclave", None, "cannot read"),
        ("quote", None, "AESM"),
    ],
    ids=range(7),
)
def test_sgx_fails_closed(device, name, content, cause):
    (device / name).unlink()
    if content is not None:
        (device / name).write_bytes(content)
    with pytest.raises(PlatformError, match=cause):
        platform = SgxPlatform(device)
        platform.sealing_key()
        platform.quote(bytes(64))


@pytest.mark.parametrize("size", [0, 63, 65])
def test_report_data_is_never_padded_or_cut(device, size):
    for platform in (SgxPlatform(device), SimulatedPlatform(device / "simulated")):
        with pytest.raises(PlatformError, match="must be 64 bytes"):
            platform.quote(bytes(size))


def test_the_simulated_sealing_key_belongs_to_one_machine_and_measurement(tmp_path):
    key = SimulatedPlatform(tmp_path / "a").sealing_key()
    assert len(key) == 32
    assert key == SimulatedPlatform(tmp_path / "a").sealing_key()
    assert key != SimulatedPlatform(tmp_path / "a", MEASUREMENT).sealing_key()
    assert key != SimulatedPlatform(tmp_path / "b").sealing_key()
    assert trust_root_of(tmp_path / "a") != trust_root_of(tmp_path / "b")
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "a").iterdir()] == [0o600, 0o600]


@pytest.mark.parametrize("days", [-30, 0, 3650])
def test_machines_with_one_authority_file_share_a_root_at_any_date(tmp_path, days):
    root = trust_root_of(tmp_path / "a")
    shutil.copy(tmp_path / "a/authority.json", tmp_path)
    quote, collateral = (
        SimulatedPlatform(tmp_path).quote(bytes(64)),
        SimulatedPlatform(tmp_path / "a").collateral(),
    )
    verified = verify_quote(quote, collateral, at=int(time.time()) + days * 86400, root_der=root)
    assert verified.mrenclave == source_measurement()


def test_processes_that_start_together_agree_on_the_secrets(tmp_path):
    script = """
import sys, pathlib, pakt_enclave.platform.simulated as simulated
assert not {"cryptography.x509", "dcap_qvl"} & set(sys.modules)
for machine in range(20):
    platform = simulated.SimulatedPlatform(pathlib.Path(sys.argv[1], str(machine)), bytes(32))
    print(platform.sealing_key(), platform.trust_root)
"""
    command = [sys.executable, "-c", script, tmp_path]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert len({process.communicate()[0] for process in processes}) == 1
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_a_file_abandoned_by_a_crash_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(simulated, "_ABANDONED_AFTER_SECONDS", 0.05)
    (tmp_path / ".authority.json.new").write_text("{")
    trust_root_of(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["authority.json"]


@pytest.mark.parametrize("name", [simulated.AUTHORITY_FILE, simulated.SECRET_FILE])
def test_a_damaged_file_is_named_and_kept(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(PlatformError, match=name):
        platform = SimulatedPlatform(tmp_path)
        platform.sealing_key()
        platform.collateral()
    assert (tmp_path / name).read_text() == "{}"


def test_the_source_measurement_follows_the_enclaves_code_only(tmp_path):
    folders = [tmp_path / "pakt_enclave", tmp_path / "pakt_proto"]
    for package, folder in zip((pakt_enclave, pakt_proto), folders, strict=True):
        shutil.copytree(Path(package.__path__[0]), folder)
    (folders[1] / "extra_pb2_grpc.py").write_text("pass")
    module = folders[0] / "quotes.py"
    module.write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))
    assert source_measurement(folders) == source_measurement()
    module.write_bytes(module.read_bytes() + b"#")
    assert source_measurement(folders) != source_measurement()
