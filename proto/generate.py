"""Generates the Python stubs from proto/schema. With --check, fails if they are out of date."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCHEMA = Path(__file__).parent / "schema"
STUBS = Path(__file__).parent / "pakt_proto" / "v1"


def generate() -> dict[str, str]:
    files = sorted(str(path.relative_to(SCHEMA)) for path in SCHEMA.rglob("*.proto"))
    plugins = {**os.environ, "PATH": str(Path(sys.executable).parent)}
    with tempfile.TemporaryDirectory() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{SCHEMA}"]
        subprocess.run(
            [*protoc, f"--python_out={out}", f"--mypy_out=quiet:{out}", *files], check=True, env=plugins
        )
        # The wire package is pakt.v1, but in Python `pakt` is the SDK.
        return {
            path.name: path.read_text()
            .replace("from pakt.v1 import", "from pakt_proto.v1 import")
            .replace(f"'pakt.v1.{path.stem}'", f"'pakt_proto.v1.{path.stem}'")
            for path in Path(out, "pakt", "v1").iterdir()
        }


def main() -> None:
    present = {path.name: path.read_text() for path in STUBS.glob("*_pb2*")}
    wanted = generate()
    stale = sorted(name for name in present.keys() | wanted.keys() if present.get(name) != wanted.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"Stubs are out of date; run `make stubs`: {', '.join(stale)}")
    for name in stale:
        if name in wanted:
            (STUBS / name).write_text(wanted[name])
        else:
            (STUBS / name).unlink()


if __name__ == "__main__":
    main()
