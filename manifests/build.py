"""Stages the enclave, renders, lints and signs its Gramine manifest, and prints the measurement."""

import argparse
import fcntl
import hashlib
import json
import os
import shutil
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

from manifests.lint import insecure_keys
from manifests.stage import CHECKOUT, LOCK_FILE, PACKAGE_FOLDERS, BuildError, run, stage
from pakt_enclave.platform.sources import source_measurement

SIMULATED_EXCEPTIONS = ["loader.insecure__use_cmdline_argv", "sgx.allowed_files", "sgx.remote_attestation"]

_MANIFESTS = CHECKOUT / "manifests"
_RECORD = "build.json"
_RECORD_VERSION = 1
_PARTS = {"app.zip": "Pakt", "dependencies": "dependencies", "python": "Python", "lib": "shared libraries"}


def build(output: Path, *, simulated: bool, python: Path, key: Path | None, reuse: bool) -> dict[str, Any]:
    """Replaces `output` only once the new build is complete. Returns its record."""
    if not shutil.which("gramine-manifest"):
        raise BuildError("Gramine is not on PATH: install the `gramine` package, version 1.9")
    output.parent.mkdir(parents=True, exist_ok=True)
    with (
        open(output.with_name(f".{output.name}.lock"), "w") as lock,
        tempfile.TemporaryDirectory(dir=output.parent, prefix=".staging-") as scratch_name,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)  # sandboxes that start together wait for one build
        scratch = Path(scratch_name)
        libc = _gramine_libc(scratch)
        inputs = _fingerprint(python, libc)
        if output.exists():
            previous: dict[str, Any] = json.loads((output / _RECORD).read_text())
            if reuse and previous.get("inputs") == inputs:
                return previous

        fresh = scratch / "new"
        stage(fresh / "measured", python=python, gramine_libc=libc, simulated=simulated)
        name = "pakt-simulated" if simulated else "pakt"
        _render(fresh, name, SIMULATED_EXCEPTIONS if simulated else [])
        record = {
            "version": _RECORD_VERSION,
            "inputs": inputs,
            "mrenclave": _sign(fresh, name, key or _throwaway_key(scratch)),
            "sizes": {part: _size(fresh / "measured" / part) for part in _PARTS},
        }
        (fresh / _RECORD).write_text(json.dumps(record, indent=1) + "\n")
        if output.exists():
            output.rename(scratch / "old")
        fresh.rename(output)
        return record


def _gramine_libc(scratch: Path) -> Path:
    """Only templates can ask where Gramine keeps its patched glibc."""
    template, answer = scratch / "query.template", scratch / "query.toml"
    template.write_text('libos.entrypoint = "{{ gramine.runtimedir() }}"')
    run("gramine-manifest", "--no-check", template, answer)
    return Path(tomllib.loads(answer.read_text())["libos"]["entrypoint"])


def _fingerprint(python: Path, libc: Path) -> str:
    digest = hashlib.sha256(source_measurement(PACKAGE_FOLDERS))
    recipe = sorted([*_MANIFESTS.glob("*.py"), *_MANIFESTS.glob("*.template")])
    for path in (*recipe, LOCK_FILE, python, libc / "libc.so.6"):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _render(directory: Path, name: str, exceptions: list[str]) -> None:
    manifest = directory / f"{name}.manifest"
    run("gramine-manifest", _MANIFESTS / f"{manifest.name}.template", manifest.name, cwd=directory)
    found = [key for key in insecure_keys(tomllib.loads(manifest.read_text())) if key not in exceptions]
    if found:
        raise BuildError(f"{manifest.name} has insecure or unreviewed settings: {', '.join(found)}")


def _throwaway_key(scratch: Path) -> Path:
    """SGX requires a signature, but Pakt neither seals to the signer nor trusts it."""
    key = scratch / "signer.pem"
    run("gramine-sgx-gen-private-key", key)
    return key


def _sign(directory: Path, name: str, key: Path) -> str:
    files = ("--manifest", f"{name}.manifest", "--output", f"{name}.manifest.sgx")
    run("gramine-sgx-sign", "--key", key.resolve(), *files, cwd=directory)
    signature = run("gramine-sgx-sigstruct-view", "--output-format=json", directory / f"{name}.sig")
    return str(json.loads(signature)["mr_enclave"])


def _size(part: Path) -> dict[str, int]:
    if part.is_dir():
        files = {str(path): path.read_bytes() for path in part.rglob("*") if path.is_file()}
    else:
        with zipfile.ZipFile(part) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    return {
        "files": len(files),
        "bytes": sum(map(len, files.values())),
        "python_lines": sum(text.count(b"\n") for name, text in files.items() if name.endswith(".py")),
    }


def _report(output: Path, record: dict[str, Any], *, simulated: bool) -> None:
    print(f"Built {os.path.relpath(output)}")
    for part, label in _PARTS.items():
        size = record["sizes"][part]
        lines = f"{size['python_lines']:>9,} lines of Python" if size["python_lines"] else ""
        print(f"  {label:<17}{size['files']:>6,} files{size['bytes'] / 1e6:>7.1f} MB{lines}")
    print(f"MRENCLAVE {record['mrenclave']}")
    if simulated:
        print(f"Its simulated quotes report {source_measurement(PACKAGE_FOLDERS).hex()}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m manifests.build", description=__doc__)
    parser.add_argument("kind", choices=("production", "simulated"))
    parser.add_argument(
        "--python",
        type=Path,
        default=os.environ.get("ENCLAVE_PYTHON") or "/usr/bin/python3",
        help="the interpreter to put in the enclave (default: $ENCLAVE_PYTHON, else /usr/bin/python3)",
    )
    parser.add_argument("--key", type=Path, help="SGX signing key (default: a throwaway one)")
    parser.add_argument("--reuse", action="store_true", help="keep the last build if it is current")
    args = parser.parse_args()

    simulated = args.kind == "simulated"
    output = CHECKOUT / "build" / ("enclave-simulated" if simulated else "enclave")
    python = Path(shutil.which(args.python) or args.python).absolute()
    try:
        record = build(output, simulated=simulated, python=python, key=args.key, reuse=args.reuse)
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    _report(output, record, simulated=simulated)
    return 0


if __name__ == "__main__":
    sys.exit(main())
