"""Make before break: a listed tie may close a loop that its own sequence goes on to open."""

from collections.abc import Mapping, Sequence

from edge.protocol.messages import Step
from edge.site.network import Switch
from edge.site.network_tables import NetworkSection
from edge.site.radial import reach


def steps_that_end_loop(
    section: NetworkSection, closed: Mapping[str, bool], steps: Sequence[Step], now_ms: int
) -> Sequence[Step]:
    """Of the steps after the first, those up to the one that opens the loop that the first would close.

    Empty unless the first closes a listed tie into a loop, and that later step is due within `max_loop_s`.
    No other switch may close in between. `closed` has the positions of the switchgear now.
    """
    first, positions = steps[0], dict(closed)
    if first.to != "closed" or first.target not in section.ties:
        return ()
    if not _has_way_round(section, positions, first.target):
        return ()
    due_ms, switches = now_ms, {switch.name for switch in section.model.switches}
    for index, step in enumerate(steps[1:], 1):
        due_ms = max(due_ms, step.at_ms)
        if due_ms >= min(now_ms + section.max_loop_s * 1000, step.until_ms):
            break
        if step.to == "closed" and step.target in switches:
            break
        positions[step.target] = False
        if step.target == first.target or not _has_way_round(section, positions, first.target):
            return steps[1 : index + 1]
    return ()


def _has_way_round(section: NetworkSection, closed: Mapping[str, bool], tie: str) -> bool:
    network = section.model
    (ends,) = (switch.buses for switch in network.switches if switch.name == tie)
    links = [each for each in network.switches if each.name != tie and closed.get(each.name, each.closed)]
    # The grid outside joins all sources.
    links += [Switch(source.name, (network.sources[0].bus, source.bus), True) for source in network.sources]
    return ends[1] in reach([ends[0]], [*links, *network.branches])
