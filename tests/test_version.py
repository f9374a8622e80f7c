"""`pakt --version`."""

import sys
from importlib.metadata import version

from pakt_proto.rules import RULES_VERSION
from tests.kit import run_pakt


def test_it_names_the_release_and_its_rules():
    done = run_pakt("--version")
    assert (done.returncode, done.stdout) == (0, f"pakt {version('pakt')} (rules version {RULES_VERSION})\n")
    assert run_pakt("--version", "--json").json == {
        "version": version("pakt"),
        "rules_version": RULES_VERSION,
    }


def test_help_does_not_look_the_version_up():
    done = run_pakt("--help", command=(sys.executable, "-X", "importtime", "-m", "pakt"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--version" in done.stdout and "pakt.cli" in imported
    assert not {"importlib.metadata", "google.protobuf"} & imported
