import tomllib

import pytest

from manifests.build import SIMULATED_EXCEPTIONS
from manifests.lint import insecure_keys
from manifests.stage import CHECKOUT


def template(name):
    return tomllib.loads((CHECKOUT / f"manifests/{name}.manifest.template").read_text())


def test_the_production_template_is_clean():
    assert insecure_keys(template("pakt")) == []


def test_the_simulated_template_differs_only_in_what_sandboxes_need():
    simulated, production = template("pakt-simulated"), template("pakt")
    assert insecure_keys(simulated) == SIMULATED_EXCEPTIONS
    del simulated["loader"]["insecure__use_cmdline_argv"], production["loader"]["argv"]
    del simulated["sgx"]["allowed_files"], simulated["fs"]["mounts"][-1]
    simulated["sgx"]["remote_attestation"] = "dcap"
    assert simulated == production


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("loader.insecure__use_cmdline_argv", True),
        ("loader.insecure__use_host_env", True),
        ("loader.insecure__disable_aslr", True),
        ("fs.insecure__keys.default", "00" * 16),
        ("sys.insecure__allow_eventfd", True),
        ("sgx.insecure__rpc_thread_num", 4),
        ("sgx.insecure__allow_memfaults_without_exinfo", True),
        ("sgx.debug", True),
        ("sgx.remote_attestation", "none"),
        ("loader.log_level", "warning"),
        ("loader.log_file", "log"),
        ("loader.argv_src_file", "file:argv"),
        ("loader.env_src_file", "file:env"),
        ("loader.env.PYTHONPATH.passthrough", True),
        ("sgx.file_check_policy", "allow_all_but_log"),
        ("sgx.allowed_files", ["file:state"]),
        ("sys.experimental__enable_flock", True),
        ("sys.debug__mock_syscalls", [{"name": "getrandom", "return": 0}]),
        ("sys.disallow_subprocesses", False),
        ("sgx.enable_stats", True),
        ("sgx.profile.enable", "main"),
        ("sgx.vtune_profile", True),
        ("fs.root.type", "chroot"),
        ("fs.mounts", [{"type": "untrusted_shm", "path": "/dev/shm", "uri": "dev:/dev/shm"}]),
        ("sgx.not_invented_yet", 1),
    ],
)
def test_each_insecure_setting_is_found(key, value):
    manifest = table = template("pakt")
    *parents, name = key.split(".")
    for parent in parents:
        if not isinstance(table.get(parent), dict):
            table[parent] = {}
        table = table[parent]
    table[name] = value
    assert insecure_keys(manifest) == [key]


def test_an_unsafe_default_is_found():
    manifest = template("pakt")
    del manifest["fs"]["root"], manifest["sgx"]["remote_attestation"]
    assert insecure_keys(manifest) == ["fs.root.type", "sgx.remote_attestation"]
