"""Copies everything that the enclave may read into one folder.

The interpreter and its libraries are copied too. Otherwise a routine update of the host's packages would
stop the enclave, and rebuilding it would change the measurement that its seed is sealed to.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from pakt_enclave.platform.sources import enclave_sources

CHECKOUT = Path(__file__).resolve().parent.parent
PACKAGE_FOLDERS = (CHECKOUT / "enclave/pakt_enclave", CHECKOUT / "proto/pakt_proto")
LOCK_FILE = CHECKOUT / "requirements/enclave.lock"

SIMULATION_ONLY = (
    "pakt_enclave/entry_simulated.py",
    "pakt_enclave/platform/authority.py",
    "pakt_enclave/platform/pki.py",
    "pakt_enclave/platform/simulated.py",
    "pakt_enclave/platform/sources.py",
)

# Unused, or present only when an optional system package is installed.
_STDLIB_LEFT_OUT = """
    __pycache__ site-packages dist-packages sitecustomize.py config-* EXTERNALLY-MANAGED *.txt *.rst
    test _test* _xx* xx* _ctypes_test.* idlelib tkinter _tkinter.* turtle* ensurepip venv distutils lib2to3
    pydoc* unittest curses _curses* readline.* dbm _dbm.* _gdbm.* sqlite3 _sqlite3.* ssl.py _ssl.* nis.*
    _crypt.* ossaudiodev.* audioop.* multiprocessing _multiprocessing.* wsgiref xmlrpc
"""
# What pip writes about one installation, and what only type checkers read.
_DEPENDENCIES_LEFT_OUT = ("*.dist-info/RECORD", "*.dist-info/INSTALLER", "*.dist-info/REQUESTED", "**/*.pyi")
_DESCRIBE_PYTHON = """
import json, sys, sysconfig
print(json.dumps([sys.version_info[:2], sys.executable, sysconfig.get_path("stdlib"), sys.platlibdir]))
"""


class BuildError(Exception):
    """One line for the person who ran the build."""


def run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    except OSError as error:
        raise BuildError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()
        raise BuildError(f"{Path(command[0]).name} failed: {' '.join(said[-3:])}")
    return done.stdout


def stage(measured: Path, *, python: Path, gramine_libc: Path, simulated: bool) -> None:
    _stage_python(measured / "python", python)
    _stage_dependencies(measured / "dependencies", python)
    _stage_libraries(measured, python, gramine_libc)
    _compile(measured, python, "/pakt")
    _stage_app(measured / "app.zip", python, simulated=simulated)


def app_sources(*, simulated: bool) -> dict[str, bytes]:
    sources = enclave_sources(PACKAGE_FOLDERS)
    return {name: text for name, text in sources.items() if simulated or name not in SIMULATION_ONLY}


def _stage_app(target: Path, python: Path, *, simulated: bool) -> None:
    """One archive: a host can hide single files, and Python imports a package without its __init__."""
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w") as archive:
        folder = Path(scratch)
        for name, text in app_sources(simulated=simulated).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)
        _compile(folder, python, f"/pakt/{target.name}", "-b")  # beside the source, where zipimport looks
        for path in sorted(folder.rglob("*.py*")):
            undated = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            archive.writestr(undated, path.read_bytes())


def _compile(folder: Path, python: Path, mounted_at: str, *options: str) -> None:
    """Nothing can be cached at run time. Paths, times and set order are kept out of the bytecode."""
    command = ("-S", "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", *options)
    run(python, *command, "-s", ".", "-p", mounted_at, ".", cwd=folder, env={"PYTHONHASHSEED": "0"})


def _stage_python(target: Path, python: Path) -> None:
    version, executable, stdlib, libdir = json.loads(run(python, "-I", "-c", _DESCRIBE_PYTHON))
    if not [3, 11] <= version <= [3, 13]:
        raise BuildError(f"{python} is not Python 3.11 to 3.13: name another with ENCLAVE_PYTHON")
    left_out = shutil.ignore_patterns(*_STDLIB_LEFT_OUT.split())
    shutil.copytree(stdlib, target / libdir / Path(stdlib).name, ignore=left_out)
    (target / "bin").mkdir()
    shutil.copy(executable, target / "bin/python3")


def _stage_dependencies(target: Path, python: Path) -> None:
    # Wheels only: a local compiler's output is not covered by the lock's hashes.
    options = ("--quiet", "--require-hashes", "--no-deps", "--no-compile", "--only-binary=:all:")
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--python", python)
    run(*pip, "install", *options, "--target", target, "--requirement", LOCK_FILE)
    shutil.rmtree(target / "bin", ignore_errors=True)
    for pattern in _DEPENDENCIES_LEFT_OUT:
        for path in list(target.glob(pattern)):
            path.unlink()


def _stage_libraries(measured: Path, python: Path, gramine_libc: Path) -> None:
    """What the staged binaries link to, taking Gramine's patched glibc in place of the system's."""
    listing = run("ldd", python, *measured.rglob("*.so"), env={"PATH": os.environ["PATH"]})
    needed = dict(re.findall(r"^\t(\S+) => (/.+) \(0x", listing, re.MULTILINE))
    target = measured / "lib"
    target.mkdir()
    shutil.copy(gramine_libc / "ld-linux-x86-64.so.2", target)
    for name, path in needed.items():
        if (gramine_libc / name).exists():
            shutil.copy(gramine_libc / name, target / name)
        elif not Path(path).is_relative_to(measured):
            shutil.copy(path, target / name)
