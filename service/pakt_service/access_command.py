"""`pakt access`: issue, list and revoke callers' credentials."""

import argparse
import json
import re
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import write_secret
from pakt_service import credentials, tls

# One host's credential carries all its tenants' traffic.
_HOST_RATE, _UPSTREAM_RATE = 2_000, 100_000

Report = tuple[dict[str, Any], str]


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, perform: Any, summary: str) -> Any:
        command = actions.add_parser(name, help=summary, description=summary)
        command.add_argument("file", type=Path, metavar="FILE", help="the service's access_file")
        command.set_defaults(action=perform)
        return command

    action("init", _init, "make an access file that admits nobody yet, unless there is one")

    issue = action("issue", _issue, "make a token, or admit a client certificate")
    add = issue.add_argument

    def add_many(flag: str, dest: str, metavar: str, summary: str, **more: Any) -> None:
        add(flag, dest=dest, metavar=metavar, help=summary, nargs="+", action="extend", default=[], **more)

    add("--tenant", required=True, metavar="NAME", help="a tenant's credentials share its evidence budget")
    services = ("host", "attestor", "witness")
    add_many(
        "--for", "services", "SERVICE", "host; or attestor, witness or both", choices=services, required=True
    )
    add("--all-accounts", action="store_true", help="host: every account")
    add_many(
        "--label-prefix", "label_prefixes", "TEXT", "host: accounts whose label starts so, such as acme/"
    )
    add_many("--owner", "owners", "ADDRESS", "host: this owner's accounts")
    add_many("--account", "accounts", "ID", "host: these accounts; witness: only these accounts")
    add_many("--deployment", "deployments", "ID", "witness: these deployments")
    add("--read-only", action="store_true", help="for a verifier: it reads, and can change nothing")
    rates = f"default: {_HOST_RATE} at a host, else {_UPSTREAM_RATE}"
    add("--rate", type=int, metavar="N", help=f"calls a second, a batch counting its size ({rates})")
    add(
        "--evidence-percent",
        type=int,
        metavar="N",
        help="the tenant's share (default: an equal part of the rest)",
    )
    secret = issue.add_mutually_exclusive_group()
    secret.add_argument(
        "--token-file", type=Path, metavar="FILE", help="write the token here, and do not print it"
    )
    secret.add_argument(
        "--certificate", type=Path, metavar="FILE", help="admit this PEM certificate; no token"
    )

    action("list", _list, "show the credentials")

    which = action("revoke", _revoke, "revoke credentials; services notice within a second")
    which = which.add_mutually_exclusive_group(required=True)
    which.add_argument("id", nargs="?", metavar="ID", help="as `list` shows it")
    which.add_argument("--tenant", metavar="NAME", help="all of this tenant's")
    which.add_argument("--account", metavar="ID", help="the tokens that hosts have issued for this account")


def run(args: argparse.Namespace) -> int:
    document, text = args.action(args)
    print(json.dumps(document) if args.json else text)
    return 0


def _init(args: argparse.Namespace) -> Report:
    with credentials.editing(args.file, create=True) as draft:
        count = len(draft.credentials)
    return {"credentials": count}, f"{args.file} holds {count} credentials."


def _issue(args: argparse.Namespace) -> Report:
    token = credentials.new_token()
    scope = (
        "services",
        "all_accounts",
        "label_prefixes",
        "owners",
        "accounts",
        "deployments",
        "read_only",
        "evidence_percent",
    )
    default_rate = _HOST_RATE if "host" in args.services else _UPSTREAM_RATE
    credential = credentials.make_credential(
        kind="certificate" if args.certificate else "token",
        sha256=tls.fingerprint(tls.read_certificates(args.certificate))
        if args.certificate
        else credentials.token_hash(token),
        salt=secrets.token_bytes(16) if args.certificate and "host" in args.services else b"",
        tenant=args.tenant,
        rate=default_rate if args.rate is None else args.rate,
        **{name: getattr(args, name) for name in scope},
    )
    with ExitStack() as undo:
        if args.token_file:
            try:
                write_secret(args.token_file, token.encode() + b"\n")
            except OSError as error:
                raise invalid(f"cannot write {args.token_file}: {error.strerror}") from None
            undo.callback(args.token_file.unlink)
        with credentials.editing(args.file, create=True) as draft:
            draft.credentials.append(credential)
        undo.pop_all()
    document, text = _described(credential), f"Issued {credential.id} to {credential.tenant}."
    if args.token_file:
        return document, f"{text} Its token is in {args.token_file}."
    if args.certificate:
        return document, text
    return document | {"token": token}, f"{text} Its token is shown only now:\n{token}"


def _list(args: argparse.Namespace) -> Report:
    described = [_described(each) for each in credentials.read_access(args.file).credentials]
    lines = [
        "  ".join([each["id"], *(f"{key}={json.dumps(value)}" for key, value in each.items() if key != "id")])
        for each in described
    ]
    return {"credentials": described}, "\n".join(lines) or "There are no credentials."


def _revoke(args: argparse.Namespace) -> Report:
    if args.account is not None:
        return _revoke_account(args.file, args.account)
    with credentials.editing(args.file) as draft:
        revoked = {each.id for each in draft.credentials if each.id == args.id or each.tenant == args.tenant}
        if not revoked:
            raise Fault(Code.NOT_FOUND, f"{args.file} has no such credential: see `pakt access list`")
        draft.credentials = [each for each in draft.credentials if each.id not in revoked]
    return {"revoked": sorted(revoked)}, f"Revoked {', '.join(sorted(revoked))}."


def _revoke_account(file: Path, account: str) -> Report:
    if not re.fullmatch(r"(0x)?[0-9a-fA-F]{64}", account):
        raise invalid("--account takes an account's id, which is 64 hex digits")
    account_id = bytes.fromhex(account.removeprefix("0x"))
    with credentials.editing(file) as draft:
        draft.account_revocations[account_id] = draft.account_revocations.get(account_id, 0) + 1
    text = f"Revoked the tokens that hosts have issued for account 0x{account_id.hex()} so far."
    return {"revoked_account": f"0x{account_id.hex()}"}, text


def _described(credential: credentials.Credential) -> dict[str, Any]:
    fields = credential.model_dump(mode="json", exclude={"sha256", "salt"}, exclude_defaults=True)
    return {"id": credential.id} | {key: sorted(v) if isinstance(v, list) else v for key, v in fields.items()}
