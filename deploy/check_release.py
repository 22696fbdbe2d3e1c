"""Says why a release could not run here, or on the site file that is named. It changes nothing.

With `--daemon` after the site file, it exits with 0 if a daemon runs this release there, and 3 if none runs.
Each release has its own copy, which the installer runs with that release's Python.
"""

import sys
from contextlib import suppress
from pathlib import Path

import edge.daemon.gateway  # noqa: F401  (and with it, the native libraries that the daemon needs)
from edge.control import built
from edge.daemon import admin, provenance
from edge.daemon.state_dir import is_in_use
from edge.site.reading import BadFile
from edge.site.site import load_site
from edge.store import formats
from edge.store.database import Damaged, StoreError, open_for_reading
from edge.uplink.tls import check_tls_files

_NO_DAEMON, _OTHER_CODE = 3, 4


def check_kernels() -> None:
    for with_network in (False, True):
        built.load(built.find(with_network) or sys.exit("A built kernel is missing, or fits other code."))


def check_site(path: Path) -> None:
    site = load_site(path)
    check_tls_files(site.mqtt)
    for name, migrations in (("latches.db", formats.LATCHES), ("store.db", formats.STORE)):
        if (site.state_dir / name).exists():
            with suppress(Damaged):  # no better with any other release
                open_for_reading(site.state_dir / name, migrations).close()


def check_daemon(path: Path) -> int:
    """By the lock, since one that hangs or is still starting does not answer."""
    state_dir = load_site(path).state_dir
    if not is_in_use(state_dir):
        return _NO_DAEMON
    running = admin.ask(state_dir, "status")["code_digest"]
    return 0 if running == provenance.code_digest().hex() else _OTHER_CODE


if __name__ == "__main__":
    try:
        if sys.argv[2:] == ["--daemon"]:
            sys.exit(check_daemon(Path(sys.argv[1])))
        check_kernels()
        if len(sys.argv) > 1:
            check_site(Path(sys.argv[1]))
    except (BadFile, StoreError, OSError, admin.NotRunning) as error:
        sys.exit(str(error))
