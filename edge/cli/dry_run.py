"""The `--plan` half of `edge check`: its options in, its report out."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import click

from edge.cli.assignments import number_between, parse_assignments
from edge.cli.common import BadInput, echo_table, inert
from edge.control.network.flow import NoSolution, NotRadial
from edge.dry_run.changes import Change
from edge.dry_run.ideal_site import Assumptions
from edge.dry_run.plan_file import PlanFile, read_plan
from edge.dry_run.run import Result, dry_run
from edge.dry_run.strategies import STRATEGY, assumed_of_advice
from edge.protocol.refusals import Refusal
from edge.site.reading import listed
from edge.site.site import Site

_UNITS = {"q_kvar": "kvar", "p_kw": "kW", "min_kw": "kW at least", "max_kw": "kW at most"}


class Report(NamedTuple):
    assumptions: list[str]
    result: Result | None = None
    refusal: tuple[str, str] | None = None  # its reason and detail
    has_strategies: bool = False

    @property
    def passes(self) -> bool:
        return self.result is not None and self.result.passes


def assumptions_from(
    site: Site,
    soc: Sequence[str],
    position: Sequence[str],
    sun_pct: float | None,
    load_pct: float | None,
    base_kw: float | None,
) -> Assumptions:
    if site.network and base_kw is not None:
        raise BadInput(
            "--base-kw is for a site without a network; scale the network's loads with --load-pct."
        )
    if not site.network and load_pct is not None:
        raise BadInput("--load-pct is for a site with a network; give the other loads with --base-kw.")
    batteries = [name for name, device in site.devices.items() if device.kind == "battery"]
    return Assumptions(
        100.0 if sun_pct is None else sun_pct,
        100.0 if load_pct is None else load_pct,
        base_kw or 0.0,
        parse_assignments("--soc", soc, batteries, number_between(0, 100), bare=True),
        parse_assignments("--position", position, site.switchgear, _is_closed),
    )


def _is_closed(text: str) -> bool:
    if text not in ("open", "closed"):
        raise ValueError("gives no position; write open or closed")
    return text == "closed"


def run_plan(site: Site, path: Path, assumptions: Assumptions) -> Report:
    try:
        plan_file = read_plan(path, site)
        result = dry_run(site, plan_file.plan, assumptions)
    except Refusal as refusal:
        return Report([], refusal=(refusal.reason.value, refusal.detail))
    except NoSolution as error:
        return Report([], refusal=("no_flow", str(error)))
    except NotRadial as error:
        raise BadInput(inert(f"With the positions of --position, {error}.")) from error
    assumed = list(_assumed(site, plan_file, assumptions, result))
    return Report(assumed, result, has_strategies=bool(plan_file.plan.strategies))


def _assumed(site: Site, plan_file: PlanFile, assumptions: Assumptions, result: Result) -> Iterator[str]:
    kinds = {device.kind for device in site.devices.values()}
    yield f"devices follow at once and without loss, and the site is looked at every {result.stride_s:g} s"
    yield "the site has run for a day with no plan, and holds no other"
    if plan_file.signed:
        yield "the permit is renewed for as long as its grant is valid"
    else:
        yield "the plan is approved, and its permit names every device and limits none"
    yield from assumed_of_advice(plan_file.plan.proposal.payload)
    if "pv" in kinds:
        yield f"the sun gives PV {assumptions.sun_pct:g} % of its rating, day and night (--sun-pct)"
    if "load" in kinds:
        yield "controlled loads draw all that their caps allow"
    if socs_pct := result.start_socs_pct:
        each = listed([f"{name} {pct:g} %" for name, pct in socs_pct.items()])
        if len(set(socs_pct.values())) == 1:
            each = f"{max(socs_pct.values()):g} %"
        yield f"the state of charge at the start is {each} (--soc)"
    if site.network:
        yield f"the network's loads draw {assumptions.load_pct:g} % of their typical power (--load-pct)"
        for name, heat in site.network.model.heat.items():
            yield f"the air around {name} is at {heat.ambient_c:g} °C"
    elif site.grid:
        yield f"all that the gateway does not control gives {assumptions.base_kw:g} kW (--base-kw)"
    if site.switchgear:
        moved = listed(
            [f"{name} {'closed' if closed else 'open'}" for name, closed in assumptions.closed.items()]
        )
        but = f", but for {moved}" if moved else ""
        yield f"switchgear is untagged, in remote mode, and starts in its normal position{but} (--position)"
    if site.frequency:
        yield "the frequency is nominal"
    if result.assumed_met:
        yield f"the site's conditions on {listed(result.assumed_met)} are met"


def as_fields(report: Report) -> dict[str, object]:
    fields: dict[str, object] = {"assumptions": report.assumptions}
    fields["refused"] = report.refusal and dict(zip(("reason", "detail"), report.refusal, strict=True))
    result = report.result
    for key in ("corrections", "at_risk", "side_effects", "unmet_limits"):
        fields[key] = [asdict(change) for change in getattr(result, key, ())]
    fields["steps"] = [step._asdict() for step in result.steps] if result else []
    fields["end_soc_pct"] = (
        {name: round(pct, 3) for name, pct in result.end_socs_pct.items()} if result else {}
    )
    return fields


def echo_report(path: Path, report: Report) -> None:
    if report.refusal:
        click.echo(inert(f"{path}: would be refused ({report.refusal[0]}): {report.refusal[1]}"))
    if (result := report.result) is None:
        return
    click.echo("\nAssuming that")
    for assumption in report.assumptions:
        click.echo(f"- {assumption}")
    _echo_changes("Corrected", result.corrections)
    _echo_changes("May be corrected, depending on the advice", result.at_risk)
    _echo_changes("Not in the plan, but moved by a limit", result.side_effects)
    if result.unmet_limits:
        click.echo("\nLimits that no correction meets:")
        rows = [(*_when(change), change.rule, change.detail) for change in result.unmet_limits]
        echo_table([("steps", "from (UTC)", "rule", "why"), *rows])
    if result.steps:
        click.echo("\nSwitch steps:")
        steps = [
            (
                inert(step.id),
                _time(step.at_ms),
                step.target,
                step.to,
                step.result,
                step.rule or "",
                step.detail or "",
            )
            for step in result.steps
        ]
        echo_table([("id", "at (UTC)", "target", "to", "result", "rule", "why"), *steps])
    click.echo(f"\n{path}: {_verdict(result, report.has_strategies)}.")


def _verdict(result: Result, has_strategies: bool) -> str:
    if result.has_faults:
        return "would not run as it is"
    if result.at_risk:
        return "may not run as it is"
    return f"would run as it is{', with advice that cannot be foreseen' if has_strategies else ''}"


def _echo_changes(heading: str, changes: Sequence[Change]) -> None:
    if changes:
        click.echo(f"\n{heading}:")
        rows = [
            (
                *_when(change),
                change.target,
                *_asked_and_given(change),
                change.rule if change.action == "correct" else f"{change.rule} ({change.action})",
                change.detail,
            )
            for change in changes
        ]
        echo_table([("steps", "from (UTC)", "target", "asked", "given", "rule", "why"), *rows])


def _asked_and_given(change: Change) -> tuple[str, str]:
    if change.quantity == STRATEGY:
        return "a strategy", "nothing"
    return f"{change.asked:g} {_UNITS[change.quantity]}", f"{round(change.given, 2) + 0:g}"


def _when(change: Change) -> tuple[str, str]:
    first, last = change.first_step, change.last_step
    return str(first) if first == last else f"{first}-{last}", _time(change.from_ms)


def _time(at_ms: int | None) -> str:
    return "" if at_ms is None else f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M:%S}"
