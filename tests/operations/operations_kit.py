"""Certificates, credentials and probes, for services on loopback."""

import argparse
import ipaddress
import json
import time
from contextlib import closing, redirect_stdout
from datetime import UTC, datetime, timedelta
from io import StringIO

import urllib3
from coincurve import PrivateKey
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1 import health_pb2
from prometheus_client.parser import text_string_to_metric_families

from pakt import Fault, owner
from pakt.connection import Connection
from pakt_proto.rpc.client import Remote
from pakt_proto.signing import address_of
from pakt_service import access_command as access
from pakt_simulator.trader import Trader
from tests.kit import minimal
from tests.trading.actions import ioc, order

BUY = order(ioc())
_HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, directory, name="ca"):
        self._directory, self._name = directory, _name(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.path = self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=0))

    def issue(self, name):
        """The paths of a certificate for 127.0.0.1, and of its key."""
        key, key_file = ec.generate_private_key(ec.SECP256R1()), self._directory / f"{name}.key"
        key_file.write_bytes(
            key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        return self._sign(name, key, names), key_file

    def _sign(self, name, key, extension):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, _name(name), key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        path = self._directory / f"{name}.pem"
        certificate = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        path.write_bytes(certificate.public_bytes(_PEM))
        return path


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def pakt_access(*arguments):
    """`pakt access ... --json`, without the cost of a process."""
    parser = argparse.ArgumentParser()
    access.configure(parser)
    with redirect_stdout(StringIO()) as printed:
        access.run(parser.parse_args(map(str, arguments), argparse.Namespace(json=True)))
    return json.loads(printed.getvalue())


def issue(file, tenant, *flags):
    return pakt_access("issue", file, "--tenant", tenant, *flags)


def start_guarded(sandbox, **rates):
    """Another attestor and host, with access files. Returns the host, and a token for each tenant in `rates`."""
    at_attestor, at_host, token_file = (
        sandbox.directory / name for name in ("attestor-access.json", "host-access.json", "attestor.token")
    )
    scope = ["--for", "attestor", "witness", "--deployment", sandbox.connection.deployment_id.hex()]
    issue(at_attestor, "provider", *scope, "--token-file", token_file)
    tokens = {
        tenant: issue(at_host, tenant, "--for", "host", "--all-accounts", "--rate", rate)["token"]
        for tenant, rate in rates.items()
    }
    attestor = sandbox.start_attestor("guarded-attestor", "--access-file", at_attestor)
    flags = ["--access-file", at_host, "--attestor-token-file", token_file]
    return sandbox.start_host("guarded-host", attestor, flags=flags), tokens


def connect(sandbox, address, **host_access):
    profile = sandbox.pins.changed(host=address, host_access={k: str(v) for k, v in host_access.items()})
    return Connection(profile, sandbox.clock)


def new_trader(sandbox, connection, label):
    """Created and activated through this connection."""
    owner_key, proposer_key = PrivateKey(), PrivateKey()
    address = address_of(owner_key.public_key)
    account = connection.account(address, label, proposer_key=proposer_key.secret)
    profile = connection.profile.changed(
        owner=address,
        label=label,
        owner_key=owner_key.secret,
        proposer_key=proposer_key.secret,
        key_address=owner.create_account(account),
    )
    trader = Trader(sandbox, profile, account, address_of(proposer_key.public_key))
    sandbox.venue.fund(trader.user, 1000)
    trader.activate(minimal(total_exposure_cap={"max_usd_micro": 10**11}))
    return trader


def seen_through(connection, trader):
    """The same account and proposer key, on another connection."""
    profile = trader.profile
    return connection.account(profile.owner, profile.label, profile.kind, profile.proposer_key)


def code_of(call, *arguments):
    try:
        call(*arguments)
    except Fault as fault:
        return fault.code
    return "ok"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_ready(endpoint):
    with closing(Remote(_HEALTH, endpoint, peer="service", timeout_secs=20)) as health:
        return health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING


def unready_cause(endpoint):
    """As the health check gives it; empty while it is ready."""
    with closing(Remote(_HEALTH, endpoint, peer="service", timeout_secs=20)) as service:
        try:
            service.require_ready()
        except Fault as fault:
            return fault.message
    return ""


def errors_logged(party):
    lines = [json.loads(line) for line in party.log.read_text().splitlines() if line.startswith("{")]
    return [line["message"] for line in lines if line["level"] == "error"]


def epoch_of(sandbox):
    with Connection(sandbox.pins, sandbox.clock) as connection:
        return connection.enclave.witness.epoch


def scrape(party):
    """By name and label values."""
    text = urllib3.request("GET", f"http://{party.ready['metrics_address']}/metrics").data.decode()
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
