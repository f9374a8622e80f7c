"""The config file, the access file, and the refusal to listen unprotected. Nothing here opens a port."""

import argparse
import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest

from pakt import Fault
from pakt_proto.rpc.client import Endpoint
from pakt_service import config
from pakt_service.listening import Listening
from pakt_service.logs import JsonFormatter
from tests.operations.operations_kit import issue, pakt_access

DEPLOY = Path(__file__).parents[2] / "deploy"
TLS = {"tls_certificate": Path("c"), "tls_key": Path("k")}
ACCESS = {"access_file": Path("a")}
# With no way to make a server, a broken guard fails the test and still binds nothing.
WITHOUT_SERVERS = "import grpc, socket, pakt.cli; grpc.server = socket.socket.bind = None; pakt.cli.main()"


def load(path, section="host", *flags):
    parser = argparse.ArgumentParser()
    config.add_flags(parser, section)
    return config.load(parser.parse_args(["--config", str(path), *flags]), section)


@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.invalid:1", "0:1"])
def test_beyond_loopback_takes_both_tls_and_credentials(address):
    for half in ({}, TLS, ACCESS):
        for port in ({"listen": address}, {"mtls_listen": address, "client_ca": Path("ca")}):
            with pytest.raises(Fault, match="tls_key and access_file"):
                Listening(**port, **half)
    with pytest.raises(Fault, match="takes TLS and metrics_client_ca"):
        Listening(metrics_listen=address, **TLS, **ACCESS)
    assert Listening(address, **TLS, **ACCESS).listen == address
    assert Endpoint(address).uses_tls


@pytest.mark.parametrize("command", [["attestor"], ["host", "--attestor", "127.0.0.1:1"]])
def test_the_commands_refuse_before_they_bind_or_write(tmp_path, command):
    arguments = [*command, "--dir", tmp_path / "d", "--listen", "0.0.0.0:0"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_SERVERS, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "beyond loopback" in done.stderr and not any(tmp_path.iterdir())


def test_flags_override_the_environment_which_overrides_the_file(tmp_path, monkeypatch):
    lines = ["[host]", 'dir = "h"', 'listen = "a:1"', 'log_level = "info"', 'attestor_token_file = "t"']
    (tmp_path / "pakt.toml").write_text("\r\n".join(lines), "utf-8-sig")
    for key, value in {"LISTEN": "b:1", "LOG_LEVEL": "error", "ATTESTOR_TOKEN": "secret"}.items():
        monkeypatch.setenv(f"PAKT_HOST_{key}", value)
    assert load(tmp_path / "pakt.toml", "host", "--listen", "c:1") == {
        "dir": tmp_path / "h",
        "listen": "c:1",
        "log_level": "error",
        "attestor_token": "secret",
    }
    monkeypatch.setenv("PAKT_HOST_LISTN", "b:1")
    with pytest.raises(Fault, match="did you mean PAKT_HOST_LISTEN"):
        load(tmp_path / "pakt.toml")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('[host]\nacess_file = "hunter2"', "did you mean access_file"),
        ('dir = "hunter2"', "not one of the sections"),
        ("[host]\nattestor_token = hunter2", "line 2"),
        ('[attestor]\nweight_per_minute = "hunter2"', "must be a whole number"),
        ("[attestor]\nweight_per_minute = true", "must be a whole number"),
        ("[host]\nattestor = []", "must be HOST:PORT"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="nested"),
        pytest.param("#" * 2_000_000, "over the limit", id="large"),
    ],
)
def test_a_bad_config_names_the_cause_and_quotes_no_value(tmp_path, text, says):
    (tmp_path / "pakt.toml").write_text(text)
    with pytest.raises(Fault, match=says) as raised:
        load(tmp_path / "pakt.toml")
    assert "hunter2" not in raised.value.message


@pytest.mark.parametrize("section", ["host", "attestor"])
def test_the_example_config_is_valid_and_protected(section):
    values = load(DEPLOY / "pakt.toml", section)
    listening = Listening(**{key: values[key] for key in Listening.__annotations__ if key in values})
    assert listening.access_file and listening.tls_key


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--for host", "either all accounts"),
        ("--for host witness --all-accounts", "no other service"),
        ("--for witness", "names its deployments"),
        ("--for host --label-prefix ac", "covers acme's"),
        ("--for host --label-prefix acme/eu/", "covers bolt's"),
        ("--for host --label-prefix b/ --evidence-percent 100", "leave one of them nothing"),
        ("--for host --owner 0x12", "owners"),
        ("--for host --all-accounts --rate 0", "rate"),
    ],
)
def test_a_bad_credential_changes_nothing(tmp_path, flags, says):
    file = tmp_path / "access.json"
    issue(file, "acme", "--for", "host", "--label-prefix", "acme/")
    with pytest.raises(Fault, match=says):
        issue(file, "bolt", *flags.split(), "--token-file", tmp_path / "token")
    assert pakt_access("init", file) == {"credentials": 1}
    assert [each["tenant"] for each in pakt_access("list", file)["credentials"]] == ["acme"]
    assert list(tmp_path.iterdir()) == [file]


def test_a_log_line_is_one_json_object_without_a_librarys_secrets():
    message = f"pakt_{'ab' * 32}\npostgresql://me:hunter2@db/x password=hunter2"
    line = JsonFormatter("host").format(logging.makeLogRecord({"name": "x", "msg": message}))
    assert "\n" not in line
    assert json.loads(line)["message"] == "[redacted]\npostgresql://[redacted]db/x password=[redacted]"


def test_reading_a_profile_does_not_load_grpc():
    subprocess.run(
        [sys.executable, "-c", "import sys, pakt.profile; sys.exit('grpc' in sys.modules)"], check=True
    )
