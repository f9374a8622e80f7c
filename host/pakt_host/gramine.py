"""How to start a staged enclave build under Gramine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

SIMULATED_BUILD_VARIABLE = "PAKT_SIMULATED_BUILD"

_CHECKOUT = Path(__file__).resolve().parents[2]


class GramineError(Exception):
    """Gramine or the build is missing."""


class Launch(NamedTuple):
    argv: list[str]
    cwd: Path  # the manifest's URIs are relative to it


def production_launch(build: Path) -> Launch:
    """`gramine-sgx` on the output of `make enclave`."""
    loader = _find_loader("gramine-sgx")
    _require_files(build, "make enclave", "pakt.manifest.sgx", "pakt.sig")
    return Launch([loader, "pakt"], build.resolve())


def simulated_launch(
    platform_directory: Path, measurement: bytes | None = None, *, build: Path | None = None
) -> Launch:
    """`gramine-direct` on a simulated build, by default `simulated_build()`. Sandboxes can share one."""
    loader = _find_loader("gramine-direct")
    build = build or simulated_build()
    _require_files(build, "make enclave-simulated", "pakt-simulated.manifest")
    argv = [loader, "pakt-simulated", "-S", "-B", "-P", "-m", "pakt_enclave.entry_simulated"]
    argv.append(f"/host{platform_directory.resolve()}")
    if measurement is not None:
        argv.append(measurement.hex())
    return Launch(argv, build.resolve())


def simulated_build() -> Path:
    """The build that $PAKT_SIMULATED_BUILD names, else this checkout's, built now if missing or stale."""
    if named := os.environ.get(SIMULATED_BUILD_VARIABLE):
        return Path(named)
    if not (_CHECKOUT / "manifests/build.py").exists():
        raise GramineError(
            "no simulated enclave build: run `make enclave-simulated` in a checkout of this version "
            f"and set {SIMULATED_BUILD_VARIABLE} to its build/enclave-simulated"
        )
    command = [sys.executable, "-m", "manifests.build", "simulated", "--reuse"]
    done = subprocess.run(command, cwd=_CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("error: ")
        raise GramineError(f"cannot build the simulated enclave: {cause}")
    return _CHECKOUT / "build/enclave-simulated"


def _find_loader(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise GramineError(f"{name} is not on PATH: install the `gramine` package, version 1.9")
    return os.path.abspath(path)


def _require_files(build: Path, remedy: str, *names: str) -> None:
    for name in names:
        if not (build / name).is_file():
            raise GramineError(f"{build} has no {name}: run `{remedy}`")
