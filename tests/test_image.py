"""What deploy/Dockerfile takes from a checkout. No image is built: Docker's client sends to a mock engine."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import tomllib
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.kit import run_pakt
from tests.test_install import ROOT, install, run

STRAYS = (
    ".venv/pakt/site.py",
    ".venv/lib/pakt_proto/site.py",
    ".git/config",
    "profile.json",
    "sandbox/witness.key",
    "deploy/.env",
    "client/pakt/profile.json",
    "attestor/pakt_attestor/attestor.key",
    "host/pakt_host/seed.sealed",
)

pytestmark = pytest.mark.skipif(
    not (shutil.which("docker") and (ROOT / ".git").exists()),
    reason="needs Docker's client and a git checkout",
)


class Engine(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\nApi-Version: 1.44\r\n\r\n")

    def do_POST(self):
        while size := int(self.rfile.readline(), 16):
            self.server.context += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        self.do_HEAD()


def send_context(checkout, context):
    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as engine:
        engine.context = b""
        threading.Thread(target=engine.serve_forever, args=(0.01,), daemon=True).start()
        command = [
            "docker",
            "-H",
            f"tcp://127.0.0.1:{engine.server_port}",
            "build",
            "-f",
            "deploy/Dockerfile",
            ".",
        ]
        environment = {
            "PATH": os.environ["PATH"],
            "DOCKER_BUILDKIT": "0",
            "DOCKER_CONFIG": str(context.parent),
        }
        done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
        engine.shutdown()
    assert engine.context, done.stderr
    with tarfile.open(fileobj=io.BytesIO(engine.context)) as archive:
        archive.extractall(context, filter="data")


def copy_as_the_dockerfile_does(context, target):
    for line in (ROOT / "deploy/Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "--from" not in line:
            *sources, destination = line.split()[1:]
            (target / destination).mkdir(parents=True, exist_ok=True)
            for source in sources:
                if (context / source).is_dir():
                    shutil.copytree(context / source, target / destination, dirs_exist_ok=True)
                else:
                    shutil.copy(context / source, target / destination)


def test_the_image_gets_the_whole_package_and_nothing_else(tmp_path):
    checkout, context, source = tmp_path / "checkout", tmp_path / "context", tmp_path / "src"
    tracked = run("git", "-C", ROOT, "ls-files").splitlines()
    for name in (*tracked, *STRAYS):
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_bytes(b"secret" if name in STRAYS else (ROOT / name).read_bytes())
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]["packages"]
    packaged = {name for name in tracked if name.startswith(tuple(f"{each}/" for each in packages))}

    send_context(checkout, context)
    sent = {str(path.relative_to(context)) for path in context.rglob("*") if path.is_file()}
    instructions = {".dockerignore", "deploy/Dockerfile"}
    needed = packaged | {"README.md", "pyproject.toml", "requirements/dev.lock"}
    assert sent - instructions == needed, "a new folder, or kind of file, needs a line in .dockerignore"

    copy_as_the_dockerfile_does(context, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        built = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert built == {str(Path(*Path(name).parts[1:])) for name in packaged}
    command = install(wheel, tmp_path / "venv")
    for service in ("attestor", "host"):
        assert run_pakt(service, "--help", command=command).returncode == 0
