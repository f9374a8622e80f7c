"""The code blocks of release 0.1.0's manual still run, unchanged but for the changelog's upgrade steps.

A block is named by its page and its place there, from 0. Set PAKT_ALL_GUIDES=1 to include the slow pages, which
listen on the fixed ports that they name. Not run: blocks that need SGX, Gramine or Docker, those with
placeholders such as 0x03…, and the checkout's own build and test commands.
"""

import os
import pty
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from tests.integration import guides
from tests.integration.guides import run_as_user
from tests.owner.owner_kit import PASSPHRASE
from tests.postgres import running_postgres

RELEASE = "693f8e6"
ROOT = Path(__file__).resolve().parents[2]
ANSWERS = {"[y/N] ": "y", "for the backup: ": PASSPHRASE, "Once more: ": PASSPHRASE}
# For a command that its reader would leave running in another terminal.
BACKGROUND = """
serve() { rm -f started; (eval "exec $1") < /dev/null > started & until [ -s started ]; do kill -0 $!; sleep 0.1; done; }
"""

slow = pytest.mark.skipif(not os.environ.get("PAKT_ALL_GUIDES"), reason="slow: set PAKT_ALL_GUIDES=1")
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("git", "bash", "curl", "jq"))), reason="needs git, bash, curl and jq"
)


@cache
def page(name):
    path = name if name == "README.md" else f"docs/{name}"
    shown = subprocess.run(["git", "show", f"{RELEASE}:{path}"], cwd=ROOT, capture_output=True, text=True)
    if shown.returncode:
        pytest.skip(f"this checkout lacks the release's commit, {RELEASE}")
    return re.findall(r"^```[a-z]+\n(.*?)^```$", shown.stdout, re.M | re.S)


def python(source):
    return f"python - <<'PYTHON'\n{source}\nPYTHON"


def serve(command):
    return f"serve {shlex.quote(command)}"


def in_terminal(directory, *blocks, **variables):
    """Runs the blocks in one shell, answers its questions, and returns all that it showed."""
    (directory / ".venv/bin").mkdir(parents=True)
    (directory / ".venv/bin/activate").touch()
    script = "\n".join(["make() { :; }", BACKGROUND, *blocks])  # Pakt is installed already.
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(
        ["bash", "-eo", "pipefail", "-c", script],
        cwd=directory,
        env=os.environ | {"PATH": path, "TMPDIR": str(directory)} | variables,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    shown = ""
    try:
        while (ready := select.select([ours], [], [], 0.1)[0]) or shell.poll() is None:
            if ready:
                shown += os.read(ours, 65536).decode(errors="replace")
                for question, answer in ANSWERS.items():
                    if shown.endswith(question):
                        os.write(ours, f"{answer}\n".encode())
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        os.close(ours)
        os.close(theirs)
    assert shell.wait() == 0, shown
    return shown


def require_free(*ports):
    """So that a guide's commands reach only what it started."""
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()


def test_the_readme(tmp_path):
    shown = in_terminal(tmp_path, page("README.md")[1])
    assert "SIGNED_NOT_SUBMITTED" in shown and "1 activated, 1 signed, 0 refused" in shown


def test_the_python_of_providers_bots_agents_and_drafts(sandbox, tmp_path):
    (tmp_path / "sandbox").symlink_to(sandbox.directory)
    shutil.copy(sandbox.add_trader("perps-agent").save_profile(), tmp_path / "profile.json")
    (tmp_path / "agent.json").write_text(page("drafting.md")[1])
    profile = sandbox.trader.profile
    values = (profile.hyperliquid_url, profile.key_address, profile.owner, profile.attestor_key)
    given = f"url, key, owner, attestor = {values}"
    sources = [*page("integrate.md")[1:3], page("agents.md")[2], given, page("drafting.md")[2]]
    shown = in_terminal(
        tmp_path,
        python("\n".join([*sources, *page("evidence.md")])),
        page("agents.md")[1],
        page("drafting.md")[0],
    )
    assert re.findall(r"^\W*(ACTIVATED|[A-Z_]*SIGNED[A-Z_]*|pakt_not_active)", shown, re.M)[:7] == [
        "ACTIVATED",
        "ALLOWED_NOT_SIGNED",
        *["SIGNED_NOT_SUBMITTED"] * 2,
        "REFUSED_NOT_SIGNED",
        "SIGNED_NOT_SUBMITTED",
        "pakt_not_active",
    ]
    assert shown.count("'filled'") == 3 and "effective_rate_collar 1004000 1050000" in shown
    assert "breakout" in shown and (tmp_path / "mine.json").exists()


@slow
def test_verifying(tmp_path):
    start, attest, trade, verify, _, pinned, _, export, _, two_files, in_python = page("verify.md")
    good, *forged = re.findall(r"^\$ (.*)", verify, re.M)
    shown = in_terminal(
        tmp_path,
        start,
        *re.findall(r"^\$ (.*)", attest, re.M),
        "cp sandbox/profile.json provider.json",
        pinned,
        export,
        "cp receipts.jsonl monday.jsonl",
        trade,
        "cp receipts.jsonl friday.jsonl",
        good,
        *(f"if {command}; then exit 1; fi" for command in forged),
        two_files,
        python(in_python),
    )
    promised = [line for line in (attest + verify).splitlines() if not re.search(r"^\$|…|2027", line)]
    assert [line for line in promised if line not in shown] == []
    assert "1 activated, 1 signed, 1 refused" in shown


@slow
def test_an_owner(tmp_path):
    onboard, show_page, activate, disable, by_file, sign_file, *wallet_and_export = page("owner.md")
    shown = in_terminal(
        tmp_path,
        serve(page("integrate.md")[0]),
        "cp sandbox/profile.json pins.json",
        onboard,
        serve(show_page),
        activate,
        f"{by_file.strip()} & until ls to-sign/*.json 2> /dev/null; do kill -0 $!; sleep 0.1; done",
        sign_file,
        "wait $!",
        disable,
        *wallet_and_export,
    )
    assert shown.count("Activated the Pakt") == 4 and "Disabled" in shown
    assert (tmp_path / "key.json").exists() and (tmp_path / "fund.keystore.json").exists()


@slow
def test_ethereum(tmp_path):
    start, rest = page("ethereum.md")[0].split("\n", 1)
    shown = in_terminal(tmp_path, start, "until [ -s box.json ]; do kill -0 $!; sleep 0.1; done", rest)
    assert len(re.findall(r'"result": ?"0x[0-9a-f]{64}"', shown)) == 2


@slow
def test_a_providers_own_tests(tmp_path):
    *tests, script = page("simulated-ci.md")
    for number, source in enumerate(tests):
        (tmp_path / f"test_{number}.py").write_text(source)
    assert "6 passed" in run_as_user(tmp_path, sys.executable, "-m", "pytest", "-q")
    assert run_as_user(tmp_path, "sh", "-ec", script).count('"result"') == 7


@slow
@pytest.mark.parametrize("manual", ["released", "current"])
def test_deploying(tmp_path, manual):
    require_free(7000, 7001, 7002, 7010, 7011, 7012, 9100, 9101, 9110, 9111)
    # The changelog's upgrade step for a script that relied on onboard's default Pakt.
    blocks = [block.replace(" onboard ", " onboard --pakt balanced ") for block in page("deploy.md")]
    if manual == "current":
        blocks = guides.blocks("deploy.md", "sh")
    with running_postgres() as postgres:
        # `buy` is meant to fail twice, so what it printed is judged below.
        shown = in_terminal(tmp_path, "set +o pipefail", *blocks, STORE=postgres.new_url())
    promised = re.findall(r"buy +# (\w+)", "".join(blocks))
    assert re.findall(rf"^({'|'.join(promised)})\r$", shown, re.M) == promised
    if manual == "current":
        assert '"pakt_account1_' in (tmp_path / "agent.json").read_text()


@slow
def test_store_commands_and_a_replica(tmp_path):
    require_free(7001)
    start, restore, move, archive = page("witness.md")
    *restoring, restart = restore.splitlines()
    with running_postgres() as postgres:
        postgres.run("CREATE DATABASE witness")
        shown = in_terminal(
            tmp_path,
            serve(re.search(r"^\$ (.*)", start)[1]),
            'pakt deployment create --dir host --simulated --witness-key "$(jq -r .witness_key started)"',
            "attestor=$!",
            serve("pakt host --dir host --attestor $WITNESS"),
            page("keys.md")[2],
            "kill $! $attestor; wait",
            archive,
            *restoring,
            serve(restart),
            "kill $!; wait",
            move,
            WITNESS="127.0.0.1:7001",
            PGPORT=str(postgres.port),
            PGPASSWORD=postgres._password,
        )
    assert (tmp_path / "replica").is_dir() and (tmp_path / "restored.db").exists(), shown
