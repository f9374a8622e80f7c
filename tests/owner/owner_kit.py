"""An owner's side of the tests: their wallet, their terminal and their browser."""

import json
import re
import shlex
import socket
import subprocess
from contextlib import contextmanager

from eth_account import Account

from pakt.owner import export_key
from pakt_simulator.trader import leg
from tests.kit import BTC, call_pakt

PASSPHRASE = "correct horse battery"
BUILDER = "0x" + "b1" * 20
WITH_BUILDER = {"kind": "builder_fee", "address": BUILDER, "max_fee_tenths_bp": 50}


def pakt(sandbox, profile, *arguments, stdin=None):
    return call_pakt("--profile", profile, *arguments, stdin=stdin, clock=sandbox.clock)


def saved(profile, directory, **changes):
    path = directory / f"profile-{len(list(directory.iterdir()))}.json"
    profile.changed(**changes).save(path)
    return path


def new_owner(sandbox, usd=2000):
    owner = Account.create()
    sandbox.venue.fund(owner.address, usd)
    return owner


def sign_typed_data(key, text):
    """eth-account hashes the JSON by itself, as a wallet does."""
    return Account.sign_typed_data(key, full_message=json.loads(text)).signature.to_0x_hex()


def small_buy(trader):
    return trader.order(leg(BTC, "0.0005", 60000))


@contextmanager
def unresponsive_host():
    """An address that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def running(sandbox, profile, *arguments):
    command = [*sandbox.command, "--profile", str(profile), "--json", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def await_line(process, pattern):
    for line in process.stderr:
        if found := re.search(pattern, line):
            return found
    raise AssertionError(f"the command ended without {pattern}: {process.stdout.read()}")


def answer_request(process, key):
    """Signs the next message that --typed-data writes out, and returns it."""
    request, answer = await_line(process, r"Sign (\S+) as .* to (\S+)").groups()
    with open(request) as source:
        text = source.read()
    with open(answer, "w", encoding="utf-8-sig", newline="\r\n") as file:
        print(sign_typed_data(key, text), file=file)
    return json.loads(text)


def result(process):
    output, _ = process.communicate(timeout=60)
    return json.loads(output)


def agents(sandbox, user):
    """Addresses by name."""
    listed = sandbox.venue.info({"type": "extraAgents", "user": user})
    return {each["name"]: each["address"] for each in listed}


def with_owner_key(sandbox, directory, owner):
    return saved(sandbox.pins, directory, owner=owner.address, owner_key=bytes(owner.key))


def quick_backup(trader, directory):
    """The options that open a wallet account's backup, with PASSPHRASE on stdin. It skips scrypt's cost."""
    key = export_key(trader.account, trader.sign)
    path = directory / "backup.json"
    path.write_text(json.dumps(Account.encrypt(key.secret, PASSPHRASE, kdf="pbkdf2", iterations=2)))
    return "--backup", path, "--passphrase-file", "-"


def run_printed(sandbox, message, containing, *more, stdin="y\n" * 4):
    """Runs the command that a message suggests, as a shell would split it."""
    [line] = {each for each in re.findall(r"`(pakt [^`]*)`", message) if containing in each}
    return call_pakt(*shlex.split(line)[1:], *more, stdin=stdin, clock=sandbox.clock)
