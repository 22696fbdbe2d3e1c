from importlib.resources import files
from pathlib import Path
from string import Template

import click

from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.cli.plane.common import echo_lines, echo_rows, explained, opened, plain, plane_option, when
from edge.plane import Key
from edge.site.reading import read_text
from edge.site.site import state_dir_of
from edge.site.toml_text import key_of, quoted

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@click.option(
    "--permit-key", metavar="FILE", type=_PATH, help="One that the sites trust; by default, a new one."
)
@click.option("--broker", metavar="URL", default="mqtt://127.0.0.1:1883", show_default=True)
@click.option("--database", metavar="URL", default="plane.db", help="PostgreSQL, in place of an SQLite file.")
@click.option("--zone", help="The time zone of plans and summaries, such as Europe/Berlin.")
@click.option("--originator", metavar="NAME", default="planner", show_default=True, help="Who may propose.")
@json_option
def init(
    folder: Path,
    permit_key: Path | None,
    broker: str,
    database: str,
    zone: str | None,
    originator: str,
    as_json: bool,
) -> None:
    """Write a commented plane.toml to start from."""
    path, key_path = folder / "plane.toml", folder / "permit.key"
    for taken in (each for each in (path, *([] if permit_key else [key_path])) if each.exists()):
        raise BadInput(inert(f"{taken}: exists already, and init replaces nothing; choose another folder."))
    signer = Key.load(permit_key) if permit_key else Key()
    text = Template(files(__package__).joinpath("starter.toml").read_text(encoding="utf-8")).substitute(
        database=quoted(database),
        permit_key=quoted(str(permit_key.absolute()) if permit_key else key_path.name),
        zone=f"zone = {quoted(zone)}" if zone else '# zone = "Europe/Berlin"',
        broker=quoted(broker),
        originator=key_of(originator),
    )
    with explained():
        from edge.plane.settings import check_settings

        check_settings(text, path)
    folder.mkdir(parents=True, exist_ok=True)
    if permit_key is None:
        signer.save(key_path)
    path.write_text(text, encoding="utf-8")
    if as_json:
        echo_json({"plane_file": str(path), "permit_key": signer.public_hex})
    else:
        trusted = f'{{ id = "plane", role = "permit", public_key = "{signer.public_hex}" }}'
        echo_lines(
            [f"Wrote {path}. A site takes its permits only if [trust] lists this key:", f"  {trusted}"]
        )


@click.command()
@click.argument("path", metavar="FILE", type=_PATH)
@json_option
def key(path: Path, as_json: bool) -> None:
    """Make a private key for an approver, and print its public half."""
    signer = Key()
    try:
        signer.save(path)
    except OSError as error:
        raise BadInput(inert(f"{path}: cannot be made ({error.strerror}); choose another path.")) from error
    echo_json({"public_key": signer.public_hex}) if as_json else click.echo(signer.public_hex)


@click.command("add-site")
@click.argument("site_path", metavar="SITE", type=_PATH)
@click.option(
    "--gateway-key",
    metavar="FILE",
    type=_PATH,
    help="A copy of the gateway's gateway.pub; by default, the one in SITE's state folder.",
)
@plane_option
@json_option
def add_site(site_path: Path, gateway_key: Path | None, plane_path: Path, as_json: bool) -> None:
    """Take in a copy of a gateway's site file, or replace the last copy."""
    key_path = gateway_key or state_dir_of(site_path) / "gateway.pub"
    if gateway_key is None and not key_path.exists():
        mend = "run the gateway once, or name a copy with --gateway-key"
        raise BadInput(inert(f"{key_path}: does not exist; {mend}."))
    with opened(plane_path) as plane:
        site = plane.add_site(site_path, read_text(key_path, "key"))
    if as_json:
        echo_json(plain(site))
    else:
        echo_lines([f"Added {site.id}, at version {site.evidence['site']}."])


@click.command()
@plane_option
@json_option
def sites(plane_path: Path, as_json: bool) -> None:
    """List the sites, as their gateways last reported."""
    with opened(plane_path) as plane:
        views = plane.sites()
    if as_json:
        echo_json(plain(views))
        return
    rows = [
        (
            site.id,
            "online" if site.is_online else "silent",
            status.get("mode", ""),
            "" if status.get("grid_kw") is None else f"{status['grid_kw']:.1f}",
            when(site.heard_at_ms) if site.heard_at_ms else "never",
            " ".join(f"{name}@{version}" for name, version in site.evidence.items() if version),
        )
        for site in views
        for status in [site.status or {}]
    ]
    heading = ("site", "link", "mode", "grid kW", "last heard", "evidence")
    echo_rows(heading, rows, "There are no sites; add one with `edge plane add-site`.")


@click.command()
@click.argument("name")
@click.argument("version")
@click.option("--site", help="For this site alone; by default, for the fleet.")
@plane_option
def evidence(name: str, version: str, site: str | None, plane_path: Path) -> None:
    """Set the present version of policy_pack, ledger, or data that plans use.

    Plans that were approved on another version turn stale, and are checked anew.
    """
    with opened(plane_path) as plane:
        is_known = any(name in each.evidence for each in ([plane.site(site)] if site else plane.sites()))
        plane.set_evidence(name, version, site=site)
    echo_lines(
        [f"{name} is at version {version}.{'' if is_known else ' The name is new, so no plan rests on it.'}"]
    )
