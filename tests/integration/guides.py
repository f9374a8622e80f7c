"""The code blocks of a guide, so that tests run what its readers copy."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(guide, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (DOCS / guide).read_text(), re.M | re.S)


def run_as_user(directory, *command):
    """Outside the checkout, with the installed commands on PATH."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + environment["PATH"]
    done = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=220
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
