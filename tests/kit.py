"""What tests of the whole path share."""

import json
import subprocess
import sys
from io import StringIO
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from pakt import drafting
from pakt.cli import main
from pakt_proto.clock import wall_clock_ms

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"the recordings are not at {SHARED}")
BTC, ETH, PAXG = 0, 1, 187
USD = 10**6
_REQUIRED = {"identity_config", "oracle_config", "state_source_config", "heartbeat_config", "expiry_config"}
_REQUIRED |= {"allowed_assets", "effective_rate_collar"}


def asset(index, chain="hyperliquid_mainnet"):
    return {
        "chain": {"kind": chain},
        "asset": {"kind": "venue_index", "index": index},
        "oracle": {"kind": "hyperliquid_mark"},
    }


def balanced(*extra, **constraints):
    """The balanced draft with constraints replaced or added by kind; None removes one."""
    return _changed(drafting.load_draft("balanced"), extra, constraints)


def minimal(*extra, **constraints):
    """Only the constraints that every Pakt needs, and those given."""
    draft = drafting.load_draft("balanced")
    draft["constraints"] = [each for each in draft["constraints"] if each["kind"] in _REQUIRED]
    return _changed(draft, extra, constraints)


def _changed(draft, extra, constraints):
    kept = [each for each in draft["constraints"] if each["kind"] not in constraints]
    added = [{"kind": kind, **fields} for kind, fields in constraints.items() if fields is not None]
    return {**draft, "constraints": [*kept, *added, *extra]}


def run_pakt(*arguments, stdin=None, command=(sys.executable, "-m", "pakt")):
    """Runs the command, and returns it with `.json` set when it printed some."""
    text = stdin if stdin is None or isinstance(stdin, str) else json.dumps(stdin)
    done = subprocess.run(
        [*command, *map(str, arguments)], input=text or "", capture_output=True, text=True, timeout=90
    )
    assert "Traceback" not in done.stderr
    done.json = json.loads(done.stdout) if "--json" in arguments else None
    return done


def call_pakt(*arguments, stdin=None, clock=wall_clock_ms):
    """As `run_pakt`, without the cost of a process."""
    argv, out, err = ["pakt", *map(str, arguments)], StringIO(), StringIO()
    with TemporaryFile("w+", encoding="utf-8") as typed:
        typed.write(stdin or "")
        typed.seek(0)
        with (
            patch.multiple(sys, argv=argv, stdin=typed, stdout=out, stderr=err),
            pytest.raises(SystemExit) as ended,
        ):
            main(clock)
    printed = json.loads(out.getvalue()) if "--json" in arguments else None
    return SimpleNamespace(
        returncode=ended.value.code, stdout=out.getvalue(), stderr=err.getvalue(), json=printed
    )
