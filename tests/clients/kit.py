"""Running other people's clients, each in an environment of its own and with every URL on loopback."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
CCXT_PYTHON = HERE.parents[1] / ".venv/ccxt/bin/python"


def ccxt_command(script):
    if not CCXT_PYTHON.exists():
        pytest.skip("ccxt is not installed: run `make test`")
    return [CCXT_PYTHON, HERE / script]


def nktkas_command(directory):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    for name in ("package.json", "package-lock.json", "nktkas_bot.mjs"):
        shutil.copy(HERE / name, directory)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run(["npm", "ci", *options], cwd=directory, check=True, capture_output=True, timeout=200)
    return ["node", directory / "nktkas_bot.mjs"]


def run_client(command, **settings):
    """The client reads its settings from stdin, and prints what it saw as JSON."""
    done = subprocess.run(command, input=json.dumps(settings), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout or "null")
