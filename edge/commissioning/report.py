"""What a test found: a line for each device and meter, and the mends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from edge.commissioning.diagnosis import Diagnosis, Explanation, Judgement
from edge.commissioning.mends import Mend, Mender
from edge.commissioning.response import Response
from edge.commissioning.trial import Record
from edge.site.site import Site

_SETTLE_MARGIN = 1.5


@dataclass
class Finding:
    """None is "could not tell"."""

    sign: Judgement = None
    scale: Judgement = None
    settle_s: float | None = None  # with a margin, to go in the site file
    note: str = ""


@dataclass
class Report:
    findings: dict[str, Finding] = field(default_factory=dict)
    mends: list[Mend] = field(default_factory=list)
    alternatives: dict[str, list[Mend]] = field(default_factory=dict)  # by the condition that selects one

    @property
    def passes(self) -> bool:
        return not self.mends and all(each.sign == each.scale == "right" for each in self.findings.values())


def write_report(site: Site, record: Record, mender: Mender) -> Report:
    report, diagnosis = Report(), Diagnosis(site, record.responses)
    meters = [name for name in site.devices if any(name in each.meters for each in record.responses.values())]
    for name in (*record.responses, *meters):
        finding = report.findings[name] = Finding(diagnosis.sign(name), diagnosis.scale(name))
        least_s, most_s = _delay_s(name, record)
        if math.isfinite(most_s):
            finding.settle_s = math.ceil(10 * (_SETTLE_MARGIN * most_s + site.cycle_s)) / 10
            if least_s > site.devices[name].settle_s:
                report.mends.append(mender.of_settle(name, least_s, finding.settle_s))
        if name in record.responses:
            finding.note = "; ".join(_notes(site, record.responses[name]))
    report.findings |= {name: Finding(note=why) for name, why in record.failures.items()}

    mends = [
        [mend for part, factor in each.factors.items() for mend in mender.of_factor(part, factor)]
        for each in diagnosis.explanations
    ]
    certain = [mend for mend in mends[0] if all(mend in others for others in mends)]
    report.mends[:0] = certain
    for explanation, own in zip(diagnosis.explanations, mends, strict=True):
        if condition := _condition(explanation, diagnosis.explanations, record.grid_at_rest_kw or 0.0):
            report.alternatives[condition] = [mend for mend in own if mend not in certain]
    return report


def _delay_s(name: str, record: Record) -> tuple[float, float]:
    """The least and the most that it can be. A meter shows a move only once the device has made it."""
    if response := record.responses.get(name):
        return (0, math.inf) if (own_s := response.own.settle_s) is None else (own_s, own_s)
    seen = [
        (seen_s, each.own.settle_s)
        for each in record.responses.values()
        if name in each.meters and (seen_s := each.meters[name].settle_s) is not None
    ]
    least_s = max((seen_s - own_s for seen_s, own_s in seen if own_s is not None), default=0)
    return least_s, max(least_s, min((seen_s for seen_s, _ in seen), default=math.inf))


def _notes(site: Site, response: Response) -> Iterator[str]:
    for name, echo in {"its own reading": response.own, **response.meters}.items():
        if echo.gain:
            yield f"{name} showed {round(echo.gain, 2) or echo.gain:.5g} kW for each kW asked"
        elif echo is response.own:
            why = "it may be slower than --wait-s, or have less sun or room than --move-pct needs"
            yield f"{name} stood still" if echo.gain == 0 else f"{name} was not in step with the moves: {why}"
        elif echo.gain == 0:
            yield f"{name} did not see the move: check its CTs, and that the device is behind it"
        elif response.own.gain is not None:  # or the device is to blame
            yield f"{name} was not in step with the moves: try a quieter time, or a larger --move-pct"
    if site.grid is None:
        yield "with no grid meter, a fault of its reading cannot be told from one of its control"


def _condition(explanation: Explanation, every: list[Explanation], grid_at_rest_kw: float) -> str:
    """In terms of what the utility's meter or a current clamp would have shown."""
    if len(every) == 1:
        return ""
    true_kw = grid_at_rest_kw / (explanation.meter_sign * explanation.meter_size)
    meter = "reversed" if explanation.meter_sign < 0 else "the right way round"
    if len({each.meter_size for each in every}) > 1:
        meter += " and true to scale" if explanation.meter_size == 1 else " and off in scale"
    return f"If the site was really {exchange(true_kw)}, the grid meter is {meter}"


def exchange(grid_kw: float) -> str:
    return f"{'exporting' if grid_kw > 0 else 'importing'} {abs(grid_kw):.4g} kW"
