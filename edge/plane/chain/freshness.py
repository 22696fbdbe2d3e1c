"""The fresh check: does the site still stand as it did when the plan was simulated and approved?"""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from edge.plane.chain.rules import right_faults
from edge.plane.status import Status
from edge.plane.storage.cases import Basis, Case
from edge.plane.storage.evidence import present_versions
from edge.protocol.messages import GRID

_LOSS_OF_THROUGHPUT = 0.15  # the simulated battery has none
_SAME_PCT = 1.0  # a status gives whole points of charge
_SAME_OF_RATINGS = 0.02
_LOST_POSITIONS = ("unknown", "faulty")


def stale_grounds(case: Case) -> list[str]:
    """With no present status, the site is not checked: silence is what a permit's hold is for."""
    desk, targets = case.desk, list(case.notes.findings.limits)
    grounds = [*right_faults(desk, case.proposal), *outdated_grounds(case)]
    if status := desk.status:
        if case.proposal.payload.steps and case.notes.permitted_at_ms is not None:
            # Dead sections and tags are what a sequence is for, and the gateway's interlocks see to them.
            targets = [
                name
                for name in targets
                if (each := status.devices.get(name)) and each.cause != "de_energised"
            ]
        grounds += hindrances(status, targets)
    return grounds


def outdated_grounds(case: Case) -> list[str]:
    """Those that a new simulation would answer. The site may change as it likes until the start is near."""
    desk, notes = case.desk, case.notes
    grounds = list(_changed_evidence(case))
    if (status := desk.status) and (
        desk.now_ms >= case.permit_due_at_ms or notes.permitted_at_ms is not None
    ):
        grounds += _drift_of_charge(case, status)
        if notes.permitted_at_ms is None:  # from then on, the gateway's checker follows these
            grounds += _drift_of_site(case, status, notes.findings.basis)
            grounds += _unseen_changes(case, status, notes.findings.basis) if notes.envelope_id else ()
    return grounds


def hindrances(status: Status, targets: Collection[str]) -> Iterator[str]:
    """What keeps a plan from its devices."""
    if status.observing:
        yield "The gateway only observes."
    for name in targets:
        if name in status.tags:
            yield f"{name} is tagged out."
        elif (device := status.devices.get(name)) and device.fault:
            yield f"{name} is out of service ({device.fault})."
        elif status.positions.get(name) in _LOST_POSITIONS:
            yield f"The position of {name} is {status.positions[name]}."
        elif name != GRID and not (device or name in status.switchgear):
            yield f"The gateway reports no device named {name}."


def _changed_evidence(case: Case) -> Iterator[str]:
    present = present_versions(case.desk)
    for name, version in case.notes.findings.basis.evidence.items():
        if present.get(name, "") != version:
            yield f"The {name} has changed from version {version or 'none'} to {present.get(name) or 'none'}."


def _drift_of_site(case: Case, status: Status, basis: Basis) -> Iterator[str]:
    for name, position in status.positions.items():
        if (assumed := basis.positions.get(name, position)) != position:
            yield f"{name} is {position}, and was taken to be {assumed}."
    leeway_kw, base_kw = case.desk.settings.freshness.base_kw, status.base_kw
    if leeway_kw and base_kw is not None and abs(base_kw - (basis.base_kw or 0.0)) > leeway_kw:
        yield f"Uncontrolled power is {base_kw:.1f} kW, and was taken to be {basis.base_kw or 0:.1f}."


def _unseen_changes(case: Case, status: Status, basis: Basis) -> Iterator[str]:
    """With no person to judge it, a plan is permitted only on a simulation of the site as it now is."""
    site = case.desk.site
    same_kw = _SAME_OF_RATINGS * sum(device.rating_kw for device in site.controlled.values())
    pv_kw = sum(device.max_kw for device in site.devices.values() if device.kind == "pv")
    if status.restrictions:
        yield "A grid operator's restriction stands."
    if pv_kw * abs(status.sun_pct(site) - basis.sun_pct) / 100 > same_kw:
        yield f"The sun is at {status.sun_pct(site):.0f} %, and was simulated at {basis.sun_pct:.0f} %."
    if site.grid and abs((status.base_kw or 0.0) - (basis.base_kw or 0.0)) > same_kw:
        yield f"Uncontrolled power has moved by over {same_kw:g} kW since the simulation."


def _drift_of_charge(case: Case, status: Status) -> Iterator[str]:
    """From the simulated course, so a plan that starts late is held to what it would have done by now."""
    notes, basis = case.notes, case.notes.findings.basis
    is_unseen = notes.envelope_id is not None and notes.permitted_at_ms is None
    for name, start_pct in basis.socs_pct.items():
        if name not in basis.soc_tracks and notes.permitted_at_ms is not None:
            continue
        course_pct = _course_pct(basis.soc_tracks.get(name, [(0, start_pct)]), status.at_ms)
        leeway_pct = _SAME_PCT if is_unseen else case.desk.settings.freshness.soc_pct
        leeway_pct += _LOSS_OF_THROUGHPUT * sum(abs(b - a) for a, b in pairwise(course_pct))
        device = status.devices.get(name)
        if device and device.soc_pct is not None and abs(device.soc_pct - course_pct[-1]) > leeway_pct:
            yield f"{name} is at {device.soc_pct:.0f} % of charge, and should be near {course_pct[-1]:.0f} %."


def _course_pct(track: list[tuple[int, float]], to_ms: int) -> list[float]:
    times_ms, socs_pct = zip(*track, strict=True)
    return list(np.interp([*(each for each in times_ms if each < to_ms), to_ms], times_ms, socs_pct))
