"""Installs the bundle that this file came in, or goes back to the release before.

Releases lie side by side, and never change once linked. Only the move of the link `current` puts one in
force, so an install that fails or is cut short leaves the old release whole.
"""

import argparse
import fcntl
import json
import os
import platform
import pwd
import shutil
import subprocess
import sys
import venv
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import ZipFile

_ACCOUNT = "vpp-edge"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_NO_DAEMON = 3  # an exit status of check_release.py
_EDGE = '#!/bin/sh\nexec "$(dirname "$0")/python" -P -m edge "$@"\n'


class Failure(Exception):
    pass


def install(bundle: Path, prefix: Path, site: Path) -> None:
    release = prefix / "releases" / _verified_name(bundle)
    is_upgrade = _current(prefix) is not None
    _prune(prefix)
    try:
        if not release.exists():
            _unpack(bundle, release)
        _check(release, site if is_upgrade or site.exists() else None)
        if (current := _current(prefix)) and current != release:
            _point(release / "previous", current)
        _switch(prefix, release, site)
    finally:
        _prune(prefix)


def roll_back(prefix: Path, site: Path) -> None:
    if not (release := _previous(prefix)):
        raise Failure(f"{prefix} holds no earlier release.")
    _check(release, site)
    _switch(prefix, release, site)


def _verified_name(bundle: Path) -> str:
    """The name holds a digest, since two bundles of one version may differ."""
    sums = (bundle / "SHA256SUMS").read_text()
    listed = {name: digest for digest, _, name in (line.partition("  ") for line in sums.splitlines())}
    found = {
        str(path.relative_to(bundle)): sha256(path.read_bytes()).hexdigest()
        for path in bundle.rglob("*")
        if path.is_file() and path.name != "SHA256SUMS"
    }
    if wrong := sorted({name for name, _ in listed.items() ^ found.items()}):
        raise Failure(f"SHA256SUMS does not match {', '.join(wrong)}; unpack the bundle into a new folder.")
    facts = json.loads((bundle / "bundle.json").read_text())
    wanted, here = f"{facts['python']} on {facts['machine']}", f"{_PYTHON} on {platform.machine()}"
    if wanted != here:
        raise Failure(f"This bundle is for Python {wanted}, and this is Python {here}.")
    return f"{facts['version']}-{sha256(sums.encode()).hexdigest()[:12]}"


def _unpack(bundle: Path, release: Path) -> None:
    """Without pip, which a gateway may lack."""
    print(f"Unpacking {release.name}.", flush=True)
    venv.create(release, symlinks=True)
    packages = release / "packages"
    for path in bundle.glob("wheels/*.whl"):
        with ZipFile(path) as wheel:
            wheel.extractall(packages)
    shutil.copytree(bundle / "kernels", packages / "edge/control/builds", copy_function=shutil.copyfile)
    for name in ("install.py", "check_release.py", "vpp-edge.service"):
        shutil.copyfile(bundle / name, release / name)
    # Started through `current`, a daemon has that in sys.executable, so `edge restart` follows the link.
    # It imports by this path, so until then it sees only its own release.
    pointer = release / f"lib/python{_PYTHON}/site-packages/release.pth"
    pointer.write_text(f"import site; site.addsitedir({str(packages)!r})\n")
    (release / "bin/edge").write_text(_EDGE)
    (release / "bin/edge").chmod(0o755)
    # The service cannot write bytecode, and never loads Numba. A running daemon needs the processor more.
    compileall = ("-I", "-m", "compileall", "-q", "-x", "/numba/", packages)
    if subprocess.run(("nice", release / "bin/python", *compileall), check=False).returncode:
        raise Failure(f"The bytecode of {release.name} could not be written.")


def _check(release: Path, site: Path | None) -> None:
    if _ask(release, *([site] if site else [])):
        raise Failure(f"{release.name} failed its check, and nothing has changed.")


def _switch(prefix: Path, release: Path, site: Path) -> None:
    before = _current(prefix)
    _point(prefix / "current", release)
    if not before or _ask(release, site, "--daemon") == _NO_DAEMON:
        print(f"{release.name} is current. No daemon is running, so it runs from the next start.")
        return
    if not _run(release / "bin/edge", "restart", site):
        if _ask(release, site, "--daemon"):
            mend = f"start it through {prefix / 'current'}"
            raise Failure(f"{release.name} is current, but the daemon does not run it; {mend}.")
        print(f"{release.name} is current, and running.")
        return
    failure = f"The daemon did not take up {release.name}"
    if _ask(before, site):  # the new one may have migrated the state before it failed
        raise Failure(f"{failure}. That stays current all the same, since {before.name} fails its check.")
    _point(prefix / "current", before)
    raise Failure(f"{failure}, so {before.name} is current again.")


def _ask(release: Path, *arguments: str | Path) -> int:
    return _run(release / "bin/python", "-I", release / "check_release.py", *arguments)


def _point(link: Path, target: Path) -> None:
    """In one step, and only when the target would survive a power cut."""
    draft = link.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    os.sync()
    draft.replace(link)
    os.sync()


def _current(prefix: Path) -> Path | None:
    return _target_of(prefix / "current")


def _previous(prefix: Path) -> Path | None:
    return _target_of(prefix / "current/previous")


def _target_of(link: Path) -> Path | None:
    return link.resolve() if link.exists() else None


def _prune(prefix: Path) -> None:
    """What is left has been linked, and so is whole."""
    for release in set(prefix.glob("releases/*")) - {_current(prefix), _previous(prefix)}:
        for link in prefix.glob("releases/*/previous"):
            if link.resolve() == release:
                link.unlink()
        shutil.rmtree(release)


def _run(*command: str | Path) -> int:
    """As the daemon's user, to read what it could read and to leave nothing of root's in its state."""
    options: dict[str, Any] = {}
    if os.geteuid() == 0:
        with suppress(KeyError):
            account = pwd.getpwnam(_ACCOUNT)
            groups = os.getgrouplist(_ACCOUNT, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
    return subprocess.run(command, cwd="/", check=False, **options).returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollback", action="store_true", help="go back to the release before")
    parser.add_argument("--prefix", type=Path, default="/opt/vpp-edge", help="default: %(default)s")
    parser.add_argument("--site", type=Path, default="/etc/vpp-edge/site.toml", help="default: %(default)s")
    arguments = parser.parse_args()
    prefix, site = arguments.prefix.resolve(), arguments.site.absolute()
    os.umask(0o022)  # the daemon's user must be able to read it all
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(prefix, os.O_DIRECTORY), fcntl.LOCK_EX)  # a second installer waits
        if arguments.rollback:
            roll_back(prefix, site)
        else:
            install(Path(__file__).parent, prefix, site)
    except (Failure, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
