"""Grants in plain words."""

from collections.abc import Callable, Iterator, Mapping

from edge.protocol.codec import decode
from edge.protocol.messages import Envelope, Limit, Signed


def describe_limits(limits: Mapping[str, Limit]) -> Iterator[str]:
    for target, limit in limits.items():
        ranges = {"kW": limit.range_kw, "kvar": limit.range_kvar}
        parts = [f"{ends[0]:g} to {ends[1]:g} {unit}" for unit, ends in ranges.items() if ends]
        parts += [] if limit.energy_kwh is None else [f"{limit.energy_kwh:g} kWh"]
        parts += [] if limit.operations is None else [f"{limit.operations} operations"]
        yield f"{target} {', '.join(parts)}"


def describe_envelope(grant: bytes, when: Callable[[int], str]) -> Iterator[str]:
    terms = decode(Envelope, decode(Signed, grant).body)
    plans = f"{' or '.join(terms.scope.timescales)} {terms.scope.proposal_type}"
    yield f"The envelope {terms.id} lets any {plans} run at {terms.site} with no further approval:"
    yield from (f"  - {line}" for line in describe_limits(terms.bounds))
    if terms.total_kw is not None:
        yield f"  - moving {terms.total_kw:g} kW at most in all"
    yield f"  - from {when(terms.validity.from_ms)} to {when(terms.validity.to_ms)}"
    for window in terms.windows or ():
        yield f"  - in the window from {when(window.from_ms)} to {when(window.to_ms)}"
    if rule := terms.escalation:
        yield f"  - until {rule.count} in a row have been missed by over {rule.deviation_kw:g} kW"
