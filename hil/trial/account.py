"""The parts of a result that follow from the site file and from what the gateway signed or told."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from edge.protocol.messages import GRID
from edge.site.site import Site
from hil.trial import events
from hil.trial.central import Delivery
from hil.trial.result import Check, Gateway, Limit, Verdict, Wiring
from hil.trial.trial_site import TrialSite
from hil.trial.wording import describe


def receipt_check(event: events.Event, delivery: Delivery, end_s: float, is_whole: bool) -> Check:
    expected, answer = delivery.expected, delivery.answer
    wanted = {events.ACCEPTED: "Accepted", events.UNANSWERED: "Unanswered"}
    says = f"{wanted.get(expected, f'Refused as {expected}')} — {describe(event)}"
    if answer == events.UNANSWERED:
        found = f"No signed receipt came in {end_s - delivery.sent_s:.1f} s."
    else:
        found = f"The signed receipt at {delivery.answered_s:.2f} s says {answer}. {delivery.detail or ''}"
    if not is_whole and not delivery.is_over.is_set():
        return Check(says, Verdict.NOT_RUN, found.strip())
    return Check(says, Verdict.PASS if answer == expected else Verdict.FAIL, found.strip())


def limits_of(site: Site) -> Iterator[Limit]:
    if site.grid and site.grid.max_export_kw is not None:
        yield Limit(f"{GRID}.p_kw", "export limit", site.grid.max_export_kw)
    if site.grid and site.grid.max_import_kw is not None:
        yield Limit(f"{GRID}.p_kw", "import limit", -site.grid.max_import_kw)
    for name, device in site.controlled.items():
        if device.kind == "battery":
            yield Limit(f"{name}.soc_pct", "lowest charge", device.min_soc_pct)
            yield Limit(f"{name}.soc_pct", "highest charge", device.max_soc_pct)
    if site.frequency:
        for sign in (-1, 1):
            edge_hz = site.frequency.nominal_hz + sign * site.frequency.deadband_hz
            yield Limit(f"{GRID}.frequency_hz", "deadband", edge_hz)
    if site.network:
        network = site.network.model
        for bus, (lowest_pu, highest_pu) in network.voltage_limits_pu.items():
            yield Limit(f"{bus}.voltage_pu", "lowest voltage", lowest_pu)
            yield Limit(f"{bus}.voltage_pu", "highest voltage", highest_pu)
        for branch in network.branches:
            if math.isfinite(branch.ratings_a[1]):
                yield Limit(f"{branch.name}.current_a", "current limit", branch.ratings_a[1])
        for name, heat in network.heat.items():
            yield Limit(f"{name}.hot_spot_c", "hot-spot limit", heat.max_hot_spot_c)
            yield Limit(f"{name}.top_oil_c", "top-oil limit", heat.max_top_oil_c)


def wiring_of(rigged: TrialSite, urls: Mapping[str, str]) -> list[Wiring]:
    return [
        Wiring(name, device.kind, device.profile.name, urls.get(name, str(device.url)), name in rigged.real)
        for name, device in rigged.site.devices.items()
    ]


def gateway_of(status: Mapping[str, Any], key: bytes | None, is_remote: bool) -> Gateway:
    told = {field: status.get(field) for field in Gateway._fields if field not in ("is_remote", "key")}
    return Gateway(is_remote=is_remote, key=key.hex() if key else None, **told)
