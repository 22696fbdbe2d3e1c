import json
import re
from importlib.resources import files
from pathlib import Path
from string import Template

import click

from edge.cli.common import BadInput, echo_json, json_option
from edge.plane import Key
from edge.protocol.messages import GRID

_ROLES = ("approver", "permit", "root")
_PROFILES = ("meter", "inverter")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@json_option
def init(folder: Path, as_json: bool) -> None:
    """Write a commented site file, profiles and keys to start from."""
    site_path = folder / "site.toml"
    site_id = re.sub(r"[^\w.-]+", "-", folder.resolve().name)[:64]
    site_id = "site" if site_id in ("", GRID) else site_id
    try:
        public_keys = _write_files(site_path, site_id)
    except OSError as error:
        mend = "choose a folder that you can write to"
        raise BadInput(f"{error.filename or folder}: cannot be made ({error.strerror}); {mend}.") from error
    if as_json:
        echo_json({"site": site_id, "site_file": str(site_path), "public_keys": public_keys})
    else:
        click.echo(
            f"Wrote {site_path}, with its profiles and keys.\n"
            f"Put your devices in it (`edge scan URL` prints a block), then run: edge check {site_path}"
        )


def _write_files(site_path: Path, site_id: str) -> dict[str, str]:
    """Returns the public key of each role."""
    folder = site_path.parent
    key_paths = {role: folder / "keys" / f"{role}.key" for role in _ROLES}
    profile_paths = {name: folder / "profiles" / f"{name}.toml" for name in _PROFILES}
    for path in (site_path, *key_paths.values(), *profile_paths.values()):
        if path.exists() or path.is_symlink():
            raise BadInput(f"{path}: exists already, and init replaces nothing; choose another folder.")

    (folder / "profiles").mkdir(parents=True, exist_ok=True)
    (folder / "keys").mkdir(mode=0o700, exist_ok=True)
    for name, path in profile_paths.items():
        path.write_bytes(files("firmware_profiles").joinpath(f"simulated-{name}.toml").read_bytes())
    keys = {role: Key() for role in _ROLES}
    for role, key in keys.items():
        key.save(key_paths[role])
    public_keys = {role: key.public_hex for role, key in keys.items()}
    template = Template(files("edge.cli").joinpath("starter.toml").read_text(encoding="utf-8"))
    text = template.substitute(public_keys, site_id=json.dumps(site_id, ensure_ascii=False))
    site_path.write_text(text, encoding="utf-8")
    return public_keys
