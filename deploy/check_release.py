"""Says why a release could not run here, or on the site file that is named. It changes nothing.

Each release has its own copy, which the installer runs with that release's Python.
"""

import sys
from contextlib import suppress
from pathlib import Path

import edge.daemon.gateway  # noqa: F401  (and with it, the native libraries that the daemon needs)
from edge.control import built
from edge.site.reading import BadFile
from edge.site.site import load_site
from edge.store import formats
from edge.store.database import Damaged, StoreError, open_for_reading
from edge.uplink.tls import check_tls_files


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


if __name__ == "__main__":
    try:
        check_kernels()
        if len(sys.argv) > 1:
            check_site(Path(sys.argv[1]))
    except (BadFile, StoreError, OSError) as error:
        sys.exit(str(error))
