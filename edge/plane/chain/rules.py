"""The rule check: form, ratings, the originator's right, and lineage."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from edge.authority.checks import CLOCK_SKEW_MS
from edge.authority.plan import Schedule
from edge.dry_run.plan_file import fault_in_span
from edge.dry_run.unsigned import as_if_approved
from edge.plane.chain.lineage import lineage_faults
from edge.plane.chain.scope import serving_grid
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import Case
from edge.plane.storage.envelopes import find_envelope
from edge.protocol.messages import GRID, Proposal
from edge.protocol.refusals import Refusal
from edge.site.section import LARGEST_KW
from edge.site.site import Site


def rule_faults(case: Case) -> list[str]:
    desk, notes = case.desk, case.notes
    if faults := list(form_faults(desk, case.schedule, notes.using, notes.start_socs_pct)):
        return faults
    return [
        # A right that is lost later is a warning, so that a slip in plane.toml does not end plans for good.
        *(right_faults(desk, case.proposal) if case.round == 1 else ()),
        *rating_faults(case.schedule, desk.site),
        *lineage_faults(desk.db, case.proposal),
        *_barred(case),
    ]


def form_faults(
    desk: Desk, schedule: Schedule, using: Sequence[str] | None, socs_pct: Mapping[str, float]
) -> Iterator[str]:
    """The other checks, and the simulation, rely on these."""
    payload, site = schedule.proposal.payload, desk.site
    if fault := fault_in_span(payload):
        yield f"The plan {fault}."
    elif payload.end_ms <= desk.now_ms:
        yield f"The plan ended at {desk.when(payload.end_ms)}."
    elif not (payload.steps or payload.strategies) and np.isnan(schedule.values).all():
        yield "The plan has no values and no steps."
    try:
        as_if_approved(schedule, site, {})
    except Refusal as refusal:
        yield refusal.detail
    pool, has_grid = serving_grid(payload, site, using), any(each.target == GRID for each in payload.series)
    if has_grid and not pool:
        yield "No device would serve the grid series; name those that may."
    if using and not has_grid:
        yield "Devices are named to serve a grid series, but the plan has none."
    for name in pool:
        if name not in site.controlled:
            yield f"Nothing on this site takes a setpoint as {name!r}."
    for name, soc_pct in socs_pct.items():
        if name not in site.devices or site.devices[name].kind != "battery" or not 0 <= soc_pct <= 100:
            yield f"A state of charge is for a battery, from 0 to 100 %; {name!r} is given {soc_pct:g}."


def right_faults(desk: Desk, proposal: Proposal) -> Iterator[str]:
    agent = proposal.originator.agent
    if (rights := desk.settings.originators.get(agent)) is None:
        yield f"{agent!r} is not among the plane's originators."
        return
    if proposal.type not in rights.types:
        yield f"{agent} may not propose a {proposal.type}."
    if not rights.reaches(proposal.site):
        yield f"{agent} may not propose for {proposal.site}."
    if proposal.payload.steps and not rights.may_switch:
        yield f"{agent} may not propose switching."
    for tool in sorted({call.tool for call in proposal.lineage.tool_calls}):
        if rights.tools is not None and tool not in rights.tools:
            yield f"{agent} may not take numbers from the tool {tool!r}."


def rating_faults(schedule: Schedule, site: Site) -> Iterator[str]:
    for (target, quantity), column in schedule.columns.items():
        values, device = schedule.values[:, column], site.devices.get(target)
        if device is None:
            yield from _beyond(f"{quantity} of {target}", values, -LARGEST_KW, LARGEST_KW)
        elif quantity == "p_kw":
            yield from _beyond(f"p_kw of {target}", values, device.min_kw, device.max_kw)
        else:
            yield from _beyond(f"q_kvar of {target}", values, device.min_kvar, device.max_kvar)
            if device.max_kva and (active := schedule.columns.get((target, "p_kw"))) is not None:
                apparent_kva = np.hypot(values, schedule.values[:, active])
                yield from _beyond(f"The kVA of {target}", apparent_kva, 0, device.max_kva)


def _beyond(name: str, values: NDArray[np.float64], low: float, high: float) -> Iterator[str]:
    for step in np.flatnonzero((values < low) | (values > high))[:1]:
        yield f"{name} is {values[step]:g} in step {step}; it is rated {low:g} to {high:g}."


def _barred(case: Case) -> Iterator[str]:
    """What the gateway would refuse whoever approved it."""
    desk, proposal = case.desk, case.proposal
    if proposal.created_at_ms > desk.now_ms + CLOCK_SKEW_MS:
        yield "The proposal is dated ahead, which would rank it above later ones."
    if desk.cutoff_ms is not None and proposal.created_at_ms <= desk.cutoff_ms:
        yield f"All proposals made until {desk.when(desk.cutoff_ms)} are revoked; make a new one after that."
    if proposal.envelope_ref is not None:
        envelope = find_envelope(desk, proposal.envelope_ref)
        if envelope is None or envelope.is_barred:
            yield f"The envelope {proposal.envelope_ref!r} is {envelope.state if envelope else 'unknown'}."
    if proposal.payload.steps and case.notes.term:
        yield "A sequence that has had a permit may have begun; check the switches, and make a new proposal."
