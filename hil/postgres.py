"""A PostgreSQL server of our own, on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
from psycopg import sql

from hil.processes import Program, RigError, free_port

# It refuses to run as root. A change of user clears the signal for an orphan, so that is set again.
_UNPRIVILEGED = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=QUIT")


def programs_folder() -> Path | None:
    """Debian keeps the server off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres(Program):
    def __init__(self, folder: Path, *settings: str) -> None:
        if (programs := programs_folder()) is None:
            raise RigError("PostgreSQL is not installed: put its initdb on PATH.")
        as_user = _UNPRIVILEGED if os.geteuid() == 0 else ()
        if as_user:
            os.chown(folder, 65534, 65534)
        data, self._port, self._password = str(folder / "data"), free_port(), uuid4().hex
        (folder / "password").write_text(self._password)
        making = [
            str(programs / "initdb"),
            data,
            "--username=edge",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]
        making += ["--auth=password", f"--pwfile={folder / 'password'}"]
        if (
            made := subprocess.run([*as_user, *making], capture_output=True, text=True, cwd=folder)
        ).returncode:
            raise RigError(f"PostgreSQL could not be set up: {made.stderr.strip()}")
        own = (f"port={self._port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)
        command = [*as_user, str(programs / "postgres"), "-D", data, *(f"--{each}" for each in own)]
        super().__init__(command, folder / "postgres.log", signal.SIGQUIT)

    def start(self) -> None:
        self._launch(self._answers, "PostgreSQL", timeout_s=60)

    def kill(self) -> None:
        """Like a crash, but with its children."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def new_database(self) -> str:
        """Returns its URL."""
        name = f"plane_{uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return self._url(name)

    def _url(self, name: str) -> str:
        return f"postgresql://edge:{self._password}@127.0.0.1:{self._port}/{name}"

    def _answers(self) -> bool:
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def open_postgres(*settings: str) -> Iterator[Postgres]:
    """`settings` are such as `fsync=off`."""
    with tempfile.TemporaryDirectory(prefix="edge-postgres-") as folder:
        server = Postgres(Path(folder), *settings)
        try:
            server.start()
            yield server
        finally:
            server.kill()
