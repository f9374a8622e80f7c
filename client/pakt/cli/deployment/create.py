"""`pakt deployment create` and `show`: a new seed, and the pins that name it."""

import argparse
from pathlib import Path
from typing import Any

from pakt.cli.deployment.options import (
    HOST,
    WITNESS,
    Actions,
    Report,
    add_action,
    add_home,
    hex_bytes,
    home_of,
    require_new_file,
)
from pakt.inputs import validate
from pakt.profile import Governance, Profile
from pakt_enclave.platform.simulated import trust_root_of
from pakt_host.home import Home
from pakt_proto import identity
from pakt_proto.faults import invalid
from pakt_proto.signing import parse_public_key
from pakt_proto.v1.deployment_pb2 import DeploymentConfig
from pakt_proto.v1.enclave_pb2 import OpenedDeployment


def configure(actions: Actions) -> None:
    create = add_action(actions, "create", _create, "make a new seed inside an enclave")
    add_home(create, "gets the sealed seed", new=True)
    add = create.add_argument
    add("--witness-key", type=hex_bytes(33), required=True, metavar="HEX", help="can never change")
    add(
        "--governance-key",
        type=hex_bytes(20),
        action="extend",
        nargs="+",
        metavar="ADDRESS",
        help="who approves upgrades; without any, the code can never change",
    )
    add("--threshold", type=int, metavar="M", help="how many of them must sign")
    add("--delay-secs", type=int, metavar="S", help="from announcing an upgrade to using it")

    show = add_action(actions, "show", _show, "open a sealed seed, and print its pins")
    add_home(show, "holds the sealed seed")

    for parser in (create, show):
        group = parser.add_argument_group("to write a profile with no account")
        group.add_argument("--profile-out", type=Path, metavar="FILE")
        group.add_argument("--attestor-key", type=hex_bytes(33), metavar="HEX")
        HOST.add_to(group)
        WITNESS.add_to(group, help="where owners can disable without the host")
        group.add_argument("--pccs-url", metavar="URL", help="where clients get SGX collateral")
        group.add_argument("--pccs-ca", type=Path, metavar="FILE", help="that server's private certificate")
        group.add_argument("--hyperliquid-url", metavar="URL", help="where clients reach the venue")


def _create(args: argparse.Namespace) -> Report:
    config = DeploymentConfig(witness_key=args.witness_key)
    fields = {"keys": args.governance_key, "threshold": args.threshold, "delay_secs": args.delay_secs}
    if given := [value for value in fields.values() if value is not None]:
        if len(given) < len(fields):
            raise invalid("--governance-key, --threshold and --delay-secs go together")
        config.governance.CopyFrom(validate(Governance, fields).to_message())
    home = home_of(args)
    home.require_empty()
    _check_profile_options(args)
    return _with_profile(args, home, home.create(config, args.simulated_measurement))


def _show(args: argparse.Namespace) -> Report:
    _check_profile_options(args)
    home = home_of(args)
    with home.opened() as (_, opened):
        return _with_profile(args, home, opened)


def _check_profile_options(args: argparse.Namespace) -> None:
    if not args.profile_out:
        if any(_places(args).values()):
            raise invalid("--attestor-key, --host, --witness, their files and the URLs are for --profile-out")
        return
    if not (args.attestor_key and args.host):
        raise invalid("--profile-out needs --attestor-key and --host")
    if args.enclave_build and not args.pccs_url:
        raise invalid("--profile-out needs --pccs-url, or the profile could not verify an SGX quote")
    if args.pccs_ca and not args.pccs_url:
        raise invalid("--pccs-ca needs --pccs-url")
    parse_public_key(args.attestor_key, "--attestor-key")
    if args.profile_out.parent == args.directory:
        args.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_new_file(args.profile_out)


def _places(args: argparse.Namespace) -> dict[str, Any]:
    names = ("attestor_key", "host", "witness", "pccs_url", "hyperliquid_url")
    places = {name: getattr(args, name) for name in names}
    places["pccs_ca"] = args.pccs_ca and str(args.pccs_ca.absolute())
    return places | {"host_access": HOST.files(args) or None, "witness_access": WITNESS.files(args) or None}


def _with_profile(args: argparse.Namespace, home: Home, opened: OpenedDeployment) -> Report:
    document, text = describe(home, opened)
    if not args.profile_out:
        return document, text
    validate(Profile, document["pins"] | _places(args)).save(args.profile_out)
    return document | {"profile": str(args.profile_out)}, f"{text}\nWrote the profile {args.profile_out}."


def describe(home: Home, opened: OpenedDeployment) -> Report:
    import json

    config = DeploymentConfig.FromString(opened.deployment.config)
    deployment_id, measurement = identity.deployment_id(opened.deployment).hex(), opened.measurement.hex()
    pins: dict[str, Any] = {
        "environment": config.environment,
        "deployment_id": "0x" + deployment_id,
        "mrenclave": ["0x" + measurement],
        "witness_key": "0x" + config.witness_key.hex(),
    }
    if config.HasField("governance"):
        pins["governance"] = {
            "keys": ["0x" + key.hex() for key in config.governance.keys],
            "threshold": config.governance.threshold,
            "delay_secs": config.governance.delay_secs,
        }
    if not home.build:
        pins["simulated_root"] = "0x" + trust_root_of(home.platform_directory).hex()
    lines = [
        f"Deployment   {deployment_id}",
        f"Measurement  {measurement}",
        f"Sealed seed  {home.seed_file}",
        *([] if "governance" in pins else ["It has no governance, so its code can never be upgraded."]),
        f"Pins for a profile: {json.dumps(pins, indent=2)}",
    ]
    return {"deployment_id": deployment_id, "measurement": measurement, "pins": pins}, "\n".join(lines)
