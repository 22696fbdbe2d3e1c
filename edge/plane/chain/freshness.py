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
_LOST_POSITIONS = ("unknown", "faulty")


def stale_grounds(case: Case) -> list[str]:
    """With no present status, only the evidence is checked: silence is what a permit's hold is for."""
    desk, findings = case.desk, case.notes.findings
    grounds = [*right_faults(desk, case.proposal), *_changed_evidence(case)]
    if status := desk.status:
        grounds += hindrances(status, findings.limits)
        grounds += _drift_of_charge(case, status)
        if case.notes.permitted_at_ms is None:  # from then on, the gateway's checker follows these
            grounds += _drift_of_site(case, status, findings.basis)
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


def _drift_of_charge(case: Case, status: Status) -> Iterator[str]:
    basis, permitted_at_ms = case.notes.findings.basis, case.notes.permitted_at_ms
    for name, expected_pct in basis.socs_pct.items():
        leeway_pct = case.desk.settings.freshness.soc_pct
        if permitted_at_ms is not None:
            if name not in basis.soc_tracks:
                continue
            course_pct = _course_pct(basis.soc_tracks[name], permitted_at_ms, status.at_ms)
            expected_pct += course_pct[-1] - course_pct[0]
            leeway_pct += _LOSS_OF_THROUGHPUT * sum(abs(b - a) for a, b in pairwise(course_pct))
        device = status.devices.get(name)
        if device and device.soc_pct is not None and abs(device.soc_pct - expected_pct) > leeway_pct:
            yield f"{name} is at {device.soc_pct:.0f} % of charge, and should be near {expected_pct:.0f} %."


def _course_pct(track: list[tuple[int, float]], from_ms: int, to_ms: int) -> list[float]:
    times_ms, socs_pct = zip(*track, strict=True)
    moments_ms = [from_ms, *(each for each in times_ms if from_ms < each < to_ms), max(from_ms, to_ms)]
    return list(np.interp(moments_ms, times_ms, socs_pct))
