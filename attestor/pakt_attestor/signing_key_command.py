"""`pakt signing-key`: replace the key that signs evidence, while the attestor serves."""

import argparse
import json
from pathlib import Path
from typing import Any

from coincurve import PrivateKey

from pakt_attestor import keys
from pakt_proto import domains
from pakt_proto.clock import readable_time
from pakt_proto.faults import Fault, invalid
from pakt_proto.limits import MAX_CERTIFICATE_LIFE_MS
from pakt_proto.signing import parse_public_key, sign_statement
from pakt_proto.v1.evidence_pb2 import Certificate

_NEXT_KEY_FILE = "next-signing.key"
_HOUR_MS = 3_600_000
# The offline machine's clock may be this fast.
_BACKDATED_MS = _HOUR_MS
_MAX_HOURS = (MAX_CERTIFICATE_LIFE_MS - _BACKDATED_MS) // _HOUR_MS

Report = tuple[dict[str, Any], str]


def hexadecimal(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    new = actions.add_parser("new", help="on the attestor's machine: make the next signing key")
    new.set_defaults(action=_new)

    certify = actions.add_parser("certify", help="offline: certify it with the key that Pakts name")
    certify.add_argument("signing_key", type=hexadecimal, metavar="SIGNING_KEY", help="as `new` printed it")
    certify.add_argument("--key", type=Path, required=True, metavar="FILE", help=keys.NAMED_KEY_FILE)
    certify.add_argument(
        "--hours",
        type=int,
        default=168,
        metavar="N",
        help=f"its life: a week by default, {_MAX_HOURS} at most",
    )
    certify.set_defaults(action=_certify)

    install = actions.add_parser("install", help="on the attestor's machine: sign with it from now on")
    install.add_argument(
        "certificate", type=hexadecimal, metavar="CERTIFICATE", help="as `certify` printed it"
    )
    install.set_defaults(action=_install)

    show = actions.add_parser("show", help="the installed signing key, and when its certificate ends")
    show.set_defaults(action=_show)

    named = actions.add_parser("named", help="make a key for Pakts to name, after a leak of the last one")
    named.add_argument("--out", type=Path, required=True, metavar="FILE")
    named.set_defaults(action=_named)

    for action in (new, install, show):
        action.add_argument("--dir", type=Path, required=True, help="the attestor's directory")


def run(args: argparse.Namespace) -> int:
    document, text = args.action(args)
    print(json.dumps(document) if args.json else text)
    return 0


def _new(args: argparse.Namespace) -> Report:
    _named_key(args.dir)
    # Never a key that waited here before: whoever took the last one may have taken that too.
    key = PrivateKey()
    keys.save_key(args.dir / _NEXT_KEY_FILE, key, replace=True)
    public = keys.public_hex(key)
    return {"signing_key": public}, public


def _named(args: argparse.Namespace) -> Report:
    key = PrivateKey()
    keys.save_key(args.out, key)
    public = keys.public_hex(key)
    return {"attestor_key": public}, public


def _certify(args: argparse.Namespace) -> Report:
    parse_public_key(args.signing_key, "SIGNING_KEY")
    if not 1 <= args.hours <= _MAX_HOURS:
        raise invalid(f"--hours must be from 1 to {_MAX_HOURS}")
    named, now_ms = keys.load_key(args.key, create=False), args.clock()
    certificate = Certificate(
        named_key=named.public_key.format(),
        signing_key=args.signing_key,
        not_before_ms=now_ms - _BACKDATED_MS,
        not_after_ms=now_ms + args.hours * _HOUR_MS,
    )
    encoded = "0x" + sign_statement(named, domains.CERTIFICATE, certificate).SerializeToString().hex()
    return {"certificate": encoded, "not_after_ms": certificate.not_after_ms}, encoded


def _install(args: argparse.Namespace) -> Report:
    waiting, named_key, now_ms = args.dir / _NEXT_KEY_FILE, _named_key(args.dir), args.clock()
    if not waiting.exists():
        raise invalid(f"no signing key is waiting in {args.dir}: start with `pakt signing-key new`")
    key = keys.load_key(waiting, create=False)
    try:
        signer = keys.certified(key, args.certificate)
    except Fault as fault:
        raise invalid(f"nothing was installed: {fault.message}") from None
    if signer.named_key != named_key:
        raise invalid(
            f"nothing was installed: the certificate is from 0x{signer.named_key.hex()}, "
            f"and this attestor's key is 0x{named_key.hex()}"
        )
    # A minute, so that an enclave whose clock is slow takes it at once.
    if not (signer.usable_ms(now_ms - 60_000) and signer.usable_ms(now_ms)):
        raise invalid(f"nothing was installed: the certificate runs {_dates(signer)}. Check both clocks")
    keys.save_key(args.dir / keys.SIGNING_KEY_FILE, key, args.certificate, replace=True)
    waiting.unlink()
    return _show(args)


def _show(args: argparse.Namespace) -> Report:
    if not (args.dir / keys.SIGNING_KEY_FILE).exists():
        raise invalid(f"no signing key is installed in {args.dir}")
    signer = keys.load_signer(args.dir / keys.SIGNING_KEY_FILE)
    public, named = keys.public_hex(signer.key), "0x" + signer.named_key.hex()
    document = {"signing_key": public, "attestor_key": named, "not_after_ms": signer.not_after_ms}
    return document, f"{public} signs for {named}, {_dates(signer)}."


def _dates(signer: keys.Signer) -> str:
    first, last = (readable_time(ms, "seconds") for ms in (signer.not_before_ms, signer.not_after_ms))
    return f"from {first} until {last}"


def _named_key(directory: Path) -> bytes:
    if (directory / keys.NAMED_KEY_FILE).exists():
        return keys.load_key(directory / keys.NAMED_KEY_FILE, create=False).public_key.format()
    if (directory / keys.SIGNING_KEY_FILE).exists():
        return keys.load_signer(directory / keys.SIGNING_KEY_FILE).named_key
    raise invalid(
        f"{directory} is no attestor's: it has neither {keys.NAMED_KEY_FILE} nor {keys.SIGNING_KEY_FILE}"
    )
