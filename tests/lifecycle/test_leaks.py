"""docs/leaks.md, run as it is written, against real processes with production's cache."""

import os
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from pakt import Fault
from pakt.connection import Connection
from pakt.profile import Profile
from pakt_proto.v1.common_pb2 import Signed
from pakt_proto.v1.evidence_pb2 import Certificate, Evidence
from pakt_simulator.sandbox import Sandbox
from pakt_simulator.trader import Trader, leg
from tests.integration.guides import blocks
from tests.kit import BTC, call_pakt, minimal
from tests.operations.operations_kit import eventually


class Shell:
    """One Bash, which keeps its variables and background services from block to block."""

    def __init__(self, sandbox, **variables):
        self._bash = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            cwd=sandbox.directory,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.run(f'pakt() {{ {shlex.join(sandbox.command)} "$@"; }}')
        self.run(blocks("deploy.md", "sh")[0].partition("start sandbox")[0])

    def run(self, block):
        self._bash.stdin.write(f"{{\n{block}\n}} < /dev/null\necho; echo END\n")
        self._bash.stdin.flush()
        printed = ""
        while (line := self._bash.stdout.readline()) != "END\n":
            assert line, printed
            printed += line

    def close(self):
        os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def round_trip(trader):
    """The open's result, once the position has been opened and closed."""
    opened = trader.propose(trader.order(leg(BTC, "0.0005", 60_100), lifetime_ms=3000))
    closing = leg(BTC, "0.0005", 59_900, is_buy=False, reduce_only=True)
    for result in (opened, trader.propose(trader.order(closing))):
        assert "'filled'" in str(trader.submit(result))
    return opened


@contextmanager
def trading(trader):
    """No order of this agent's may fail. Yields a wait until its decisions have rested on so many keys."""
    stop, signers, failures = threading.Event(), set(), []

    def trade():
        try:
            while not stop.wait(0.3):
                round_trip(trader)
                newest = next(
                    trader.account.receipt_pages(newest_first=True, page_size=1, with_evidence=True)
                )
                signers.update(map(signer_of, newest.evidence))
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=trade)
    thread.start()
    try:
        yield lambda count: eventually(lambda: failures or len(signers) == count)
    finally:
        stop.set()
        thread.join()
        assert not failures


def signer_of(evidence):
    certificate = Evidence.FromString(Signed.FromString(evidence).payload).certificate
    return Certificate.FromString(Signed.FromString(certificate).payload).signing_key


@contextmanager
def agent_of(sandbox, name):
    profile = Profile.load(sandbox.directory / name)
    with Connection(profile, sandbox.clock) as connection:
        account = connection.account()
        yield Trader(sandbox, profile, account, b"", account.context(marks_only=True).activation.pakt_root)


def test_the_runbook_while_agents_trade(tmp_path):
    signing, proposer, second_pair, move_owner, new_deployment, onboard_again = blocks("leaks.md", "sh")
    with Sandbox(tmp_path / "sandbox", minimal(), fact_lifetime_ms=None) as sandbox:
        directory, offline = sandbox.directory, tmp_path / "offline.key"
        owner, bystander = sandbox.add_trader(None), sandbox.trader
        owner.profile.changed(key_address=None).save(directory / "pins.json")
        onboard = [
            "onboard",
            "--pakt",
            "balanced",
            "--label",
            "mine",
            "--out",
            directory / "me.json",
            "--yes",
        ]
        assert call_pakt("--profile", directory / "pins.json", *onboard).returncode == 0
        offline.write_bytes((directory / "attestor" / "attestor.key").read_bytes())
        shell = Shell(
            sandbox,
            NAMED_KEY_FILE=str(offline),
            STORE="attestor/witness.db",
            VENUE=sandbox.venue_server.url,
            HOST3=free_address(),
        )
        sandbox._stack.callback(shell.close)

        with trading(bystander) as wait_for_keys:
            wait_for_keys(1)
            shell.run(signing)
            wait_for_keys(2)
        (directory / "attestor" / "attestor.key").unlink()
        sandbox.attestor.stop()
        sandbox.attestor.start()
        eventually(lambda: call_pakt("--profile", directory / "me.json", "context").returncode == 0)

        with trading(bystander) as wait_for_keys:
            wait_for_keys(1)
            shell.run(signing)
            wait_for_keys(2)

            with agent_of(sandbox, "me.json") as thief:
                round_trip(thief)
                shell.run(proposer)
                with pytest.raises(Fault, match="invalid_signature"):
                    round_trip(thief)
            with agent_of(sandbox, "me.json") as agent:
                round_trip(agent)

            shell.run(second_pair)
            shell.run(move_owner)
            with agent_of(sandbox, "me.json") as agent:
                assert agent.profile.attestor_key != sandbox.pins.attestor_key
                round_trip(agent)
                shell.run("pakt --profile me.json receipts export > mine.jsonl")
                shell.run("pakt --profile me.json receipts verify mine.jsonl")

                shell.run(new_deployment)
                shell.run(onboard_again)
                kept = agent.propose(agent.order(leg(BTC, "0.0005", 60_100)))
                assert "does not exist" in agent.submit(kept)["response"]
            with agent_of(sandbox, "me3.json") as agent:
                round_trip(agent)
