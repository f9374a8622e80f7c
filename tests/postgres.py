"""A throwaway PostgreSQL server on loopback, from Debian's `postgresql` package."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest


def _programs():
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))
    initdb = versions[-1] if versions else shutil.which("initdb")
    if not initdb:
        pytest.skip("PostgreSQL's server is not installed (apt-get install postgresql)")
    return Path(initdb).parent


class PostgresServer:
    def __init__(self, directory, programs, primary=None):
        self._directory = directory
        self._programs = programs
        self._password = primary._password if primary else uuid.uuid4().hex
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        if primary:
            self._run("pg_basebackup", "-d", primary.url(), "-R", "--checkpoint=fast", "--no-sync")
            return
        (directory / "password").write_text(self._password)
        (directory / "password").chmod(0o644)  # the directory is private
        self._run(
            "initdb",
            "-U",
            "pakt",
            "-A",
            "password",
            "--pwfile",
            "password",
            "--no-sync",
            "-E",
            "UTF8",
            "--no-locale",
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c shared_buffers=32MB"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self):
        """As a crash: no checkpoint, and every connection is cut."""
        if (self._directory / "data/postmaster.pid").exists():
            self._run("pg_ctl", "-w", "-m", "immediate", "stop")

    def restart(self):
        self.stop()
        self.start()

    def promote(self):
        self._run("pg_ctl", "-w", "promote")

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers on them."""
        postmaster = int((self._directory / "data/postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)
        children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
        try:
            for child in children:
                os.kill(int(child), signal.SIGSTOP)
            yield
        finally:
            for process in (*children, postmaster):
                os.kill(int(process), signal.SIGCONT)

    def run(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def url(self, database="postgres"):
        return f"postgresql://pakt:{self._password}@127.0.0.1:{self.port}/{database}"

    def new_url(self):
        """An empty place for a store. A schema is far quicker to make than a database."""
        name = f"s{uuid.uuid4().hex}"
        self.run(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def _run(self, program, *arguments):
        # Not subprocess's `user`, which takes a real fork, and gRPC's fork handlers can hang in one.
        as_user = ["setpriv", f"--reuid={self._user}"] if self._user else []
        done = subprocess.run(
            [*as_user, self._programs / program, "-D", "data", *arguments],
            cwd=self._directory,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running_postgres(standby_of=None):
    """Skips the test if the server is not installed."""
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="pakt-postgres-") as directory:
        server = PostgresServer(Path(directory), programs, standby_of)
        try:
            server.start()
            yield server
        finally:
            server.stop()
