"""Packs all that an ARM64 gateway needs into one tar file in dist/."""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from hashlib import sha256
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
_PROJECT = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]
_PLATFORMS = ("--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64")


def gather(folder: Path, python_version: str, extras: list[str]) -> None:
    wheels = folder / "wheels"
    _run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", wheels, ".")
    (ours,) = wheels.iterdir()
    target = (*_PLATFORMS, f"--python-version={python_version}", "--only-binary=:all:")
    wanted = f"{ours}[{','.join(extras)}]" if extras else ours
    _run("pip", "download", "--quiet", "--constraint=constraints.txt", *target, "--dest", wheels, wanted)
    _run("edge", "compile", "--arm64", "--output", folder / "kernels")


def seal(folder: Path, python_version: str, machine: str) -> None:
    """Adds the installer, the unit and the checksums."""
    for name in ("install.py", "check_release.py", "vpp-edge.service"):
        shutil.copyfile(_ROOT / "deploy" / name, folder / name)
    facts = {"version": _PROJECT["version"], "python": python_version, "machine": machine}
    (folder / "bundle.json").write_text(json.dumps(facts))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = [f"{sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in files]
    (folder / "SHA256SUMS").write_text("".join(sums))


def _run(module: str, *arguments: str | Path) -> None:
    command = [sys.executable, "-m", module, *arguments]
    if status := subprocess.run(command, cwd=_ROOT, stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(status)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Root's tar restores owners, and the builder's number may be anyone's on a gateway."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
    member.mode = 0o755 if member.isdir() else 0o644
    return member


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="the gateway's version, such as 3.11")
    parser.add_argument("--extras", default="", help="such as model,iec104")
    arguments = parser.parse_args()
    extras = sorted(filter(None, arguments.extras.split(",")))
    if unknown := set(extras) - _PROJECT["optional-dependencies"].keys():  # pip would only warn
        parser.error(f"there is no extra {min(unknown)}")
    python_version = ".".join(arguments.python.split(".")[:2])
    name = "-".join(["vpp-edge", _PROJECT["version"], *extras, f"py{python_version}", "arm64"])
    path = _ROOT / "dist" / f"{name}.tar"
    path.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        gather(Path(scratch), python_version, extras)
        seal(Path(scratch), python_version, "aarch64")
        with tarfile.open(path, "w") as archive:
            archive.add(scratch, name, filter=_owned_by_root)
    print(f"{sha256(path.read_bytes()).hexdigest()}  {path.relative_to(_ROOT)}")


if __name__ == "__main__":
    main()
