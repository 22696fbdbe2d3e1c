from pathlib import Path
from typing import Any

import click

from edge.advisors.plugins import lack_of
from edge.authority.roots import Roots
from edge.cli.assignments import number_between
from edge.cli.common import BadInput, echo_json, json_option, site_argument
from edge.protocol.upkeep import Curves, Keys
from edge.site.gaps import gaps
from edge.site.reading import BadFile, listed
from edge.site.section import LARGEST_KW
from edge.site.site import Site, load_site
from edge.store import latches, trust
from edge.store.database import StoreError
from edge.uplink.tls import check_tls_files


@click.command()
@site_argument
@click.option(
    "--plan",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="Dry-run this order or proposal (MessagePack), or proposal or payload (JSON).",
)
@click.option(
    "--soc", multiple=True, metavar="[DEVICE=]PCT", help="The charge at its start.  [default: mid-range]"
)
@click.option(
    "--position",
    multiple=True,
    metavar="DEVICE=open|closed",
    help="Where a switch starts.  [default: normal]",
)
@click.option(
    "--sun-pct",
    metavar="NUMBER",
    type=number_between(0, 100),
    help="What PV could give, of its rating.  [default: 100]",
)
@click.option(
    "--load-pct",
    metavar="NUMBER",
    type=number_between(0, 1000),
    help="Of the network's typical loads.  [default: 100]",
)
@click.option(
    "--base-kw",
    metavar="NUMBER",
    type=number_between(-LARGEST_KW, LARGEST_KW),
    help="Without a network: all that is not controlled, negative for a load.  [default: 0]",
)
@json_option
def check(site_path: Path, plan: Path | None, as_json: bool, **assumed: Any) -> None:
    """Validate a site file and its profiles, and dry-run a plan.

    With --plan, the exit status is 1 if anything would be corrected or refused, or advice could cause that.
    """
    for option, value in assumed.items():
        if plan is None and value not in (None, ()):
            raise BadInput(f"--{option.replace('_', '-')} is for a dry run; add --plan FILE.")
    report = None
    try:
        site = load_site(site_path)
        check_tls_files(site.mqtt)
        warnings = [*gaps(site), *_check_network(site_path, site), *_overruled(site), *_absent_backends(site)]
        if plan:
            from edge.cli import dry_run

            report = dry_run.run_plan(site, plan, dry_run.assumptions_from(site, **assumed))
    except (BadFile, BadInput) as error:
        if as_json:
            echo_json({"ok": False, "error": str(error)})
        raise
    if as_json:
        fields = {"ok": True, "site": site.id, "devices": list(site.devices), "warnings": warnings}
        echo_json(fields | ({"ok": report.passes, "plan": dry_run.as_fields(report)} if report else {}))
    else:
        click.echo(f"{site_path}: the site {site.id} is valid (devices: {listed(list(site.devices))}).")
        for warning in warnings:
            click.echo(f"Warning: {warning}")
        if plan and report:
            dry_run.echo_report(plan, report)
    if report and not report.passes:
        raise SystemExit(1)


def _absent_backends(site: Site) -> list[str]:
    lacks = {name: lack_of(name) for name in site.advisors.backends} if site.advisors else {}
    return [f"The back end {name} {lack}." for name, lack in lacks.items() if lack]


def _overruled(site: Site) -> list[str]:
    """What this machine's gateway has from the root keys in place of the site file's own."""
    try:
        roots = Roots(site, trust.load_root_updates(site.state_dir) if latches.exist(site.state_dir) else {})
    except (StoreError, OSError) as error:
        return [f"What root keys have sent to this gateway is unknown. {error}"]
    warnings = []
    if keys := roots.in_force(Keys):
        mend = f"To go back to those of [trust], give it a version above {keys.version}"
        warnings.append(
            f"The keys in force are those that the root keys sent as version {keys.version}. {mend}."
        )
    if (curves := roots.in_force(Curves)) and (
        names := [name for name in site.controlled if name in curves.curves]
    ):
        warnings.append(f"The root keys have replaced the safe_curve of {listed(names)}.")
    return warnings


def _check_network(site_path: Path, site: Site) -> list[str]:
    if site.network is None:
        return []
    from edge.dry_run.safe_values import UnsafeValues, check_safe_values

    try:
        passed = check_safe_values(site)
    except UnsafeValues as error:
        raise BadFile(f"{site_path}: {error}.") from error
    more = f" (and {len(passed) - 1} more)" if len(passed) > 1 else ""
    return [f"With its typical loads and every device at zero, {clause}{more}." for clause in passed[:1]]
