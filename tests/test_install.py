"""Installed outside the checkout, from a wheel and from a git URL, the sandbox signs an order."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.test_commands import propose, request, running_sandbox

ROOT = Path(__file__).resolve().parents[1]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_sandbox_signs(tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
        [package] = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")

    # Dependencies are borrowed from this environment, so that the test needs no network. A path in a
    # .pth file is not searched for others, so the editable install of the checkout stays out.
    home = tmp_path / "venv"
    venv.create(home)
    python = home / "bin/python"
    site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        package,
    )
    assert run(python, "-P", "-c", "import pakt_enclave; print(pakt_enclave.__file__)").startswith(str(site))

    command = [home / "bin/pakt"]
    with running_sandbox(tmp_path / "sandbox", command=command) as started:
        assert (
            propose(started, request(started["pakt_root"]), command=command).json["status"]
            == "SIGNED_NOT_SUBMITTED"
        )
