"""The owner's copy of an account's key: a Web3 Secret Storage (version 3) keystore, which wallets import."""

import getpass
import json
import os
import sys
from pathlib import Path

from coincurve import PrivateKey

from pakt.advice import command
from pakt.inputs import read_json
from pakt_proto.faults import Code, Fault, invalid
from pakt_proto.files import MAX_SHORT_TEXT_BYTES, read_short_text, short_text, write_secret

MIN_PASSPHRASE_CHARACTERS = 12


def default_path(profile_path: Path) -> Path:
    return profile_path.with_name(f"{profile_path.stem}.keystore.json")


def open_for(profile_path: Path, path: Path | None, passphrase_file: str | None) -> PrivateKey:
    """The key in the backup at `path`, or in the one beside the profile."""
    path = path or default_path(profile_path)
    if not path.exists():
        export = command("key", "export", "--out", path)
        raise invalid(f"there is no backup at {path}: give --backup FILE, or make one with {export}")
    return load(path, read_passphrase(passphrase_file, new=False))


def require_creatable(path: Path) -> None:
    """Says now what would otherwise fail after the owner has signed."""
    if os.path.lexists(path):
        raise invalid(f"{path} exists, and is never overwritten")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise invalid(f"cannot create {path}: {path.parent} is not a directory that you can write to")


def read_passphrase(source: str | None, *, new: bool) -> str:
    """From the first line of a file, of stdin for "-", or from a prompt."""
    if source is None:
        passphrase = _prompt(new)
    else:
        if source == "-":
            text = short_text(sys.stdin.buffer.readline(MAX_SHORT_TEXT_BYTES + 1), "the passphrase")
        else:
            text = read_short_text(Path(source))
        passphrase = text.partition("\n")[0].rstrip("\r")
    if new and len(passphrase) < MIN_PASSPHRASE_CHARACTERS:
        raise invalid(f"the passphrase must have at least {MIN_PASSPHRASE_CHARACTERS} characters")
    return passphrase


def _prompt(new: bool) -> str:
    if not sys.stdin.isatty():
        raise invalid(
            "there is no terminal to ask for the passphrase: give --passphrase-file FILE, or - for stdin"
        )
    try:
        passphrase = getpass.getpass(f"{'Choose a passphrase' if new else 'Passphrase'} for the backup: ")
        if new and getpass.getpass("Once more: ") != passphrase:
            raise invalid("the two passphrases differ")
    except EOFError:
        raise invalid("no passphrase was given") from None
    return passphrase


def save(path: Path, key: PrivateKey, passphrase: str) -> None:
    """Returns only when the file is on disk and has been opened again."""
    from eth_account import Account

    write_secret(path, json.dumps(Account.encrypt(key.secret, passphrase, kdf="scrypt")).encode() + b"\n")
    if load(path, passphrase) != key:
        raise Fault(Code.VERIFICATION_FAILED, f"{path} does not read back as the key that was written")


def load(path: Path, passphrase: str) -> PrivateKey:
    from eth_account import Account

    keystore = read_json(path)
    try:
        return PrivateKey(bytes(Account.decrypt(keystore, passphrase)))
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
        if "MAC mismatch" in str(error):
            raise invalid(f"the passphrase does not open {path}") from None
        raise invalid(f"{path} is not a Web3 keystore") from None
