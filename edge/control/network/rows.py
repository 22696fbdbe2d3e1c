"""The limits that are in play, each as a straight line through the flow that was last tried."""

from edge.control.image import Rule, Verdict
from edge.control.kernel import NONE, kernel
from edge.control.network.gains import block_count, find_gains, worse_end_is_far
from edge.control.network.heat import rule_on_heat
from edge.control.network.image import BLOCK_ROWS, MAX_ROWS, Limit, Net, Row


@kernel
def keep_priced_rows(net: Net) -> None:
    """Starts a cycle with the limits that bound in the last."""
    kept = 0
    for index in range(net.row_count):
        row = net.rows[index]
        if row.was_priced:
            kept_row = net.rows[kept]
            for tier in range(len(row.tier_prices)):
                kept_row.tier_prices[tier] = row.tier_prices[tier]
            _begin(kept_row, row.limit, row.junction)
            kept += 1
    net.row_count = kept
    forget_gains(net)


@kernel
def _begin(row: Row, limit: int, junction: int) -> None:
    row.limit, row.junction, row.price, row.verdict_now.rule = limit, junction, 0.0, Rule.NONE
    row.unmet = row.was_priced = False


@kernel
def find_rows(net: Net) -> bool:
    """After `weigh`, brings the rows up to the trial. Returns whether there was room for all."""
    count, had_room = net.topology.junction_count, True
    for limit in range(len(net.stations[0].excess)):
        if not _mark_outdone(net, limit):
            continue
        for index, station in enumerate(net.stations[:count]):
            if station.excess[limit] > 0 and not station.outdone:
                had_room &= _add_row(net, limit, index)
    for index, row in enumerate(net.rows[: net.row_count]):
        row.excess = net.stations[row.junction].excess[row.limit]
        # The direction of a current, and so what worsens it, may differ from one trial to the next.
        if row.limit == Limit.CURRENT:
            net.blocks[index // BLOCK_ROWS].up_to_date = False
    for block in range(block_count(net)):
        if not net.blocks[block].up_to_date:
            find_gains(net, block)
    return had_room


@kernel
def _mark_outdone(net: Net, limit: int) -> bool:
    """Mending the worst of a stretch mends the rest, or shows them up in the next round."""
    any_broken = False
    for index, station in enumerate(net.stations[: net.topology.junction_count]):
        parent, station.outdone = net.junctions[index].parent, False
        if station.excess[limit] <= 0:
            continue
        any_broken = True
        if parent == NONE or net.junctions[parent].parent == NONE:  # nothing mends a source
            continue
        is_milder = station.excess[limit] <= net.stations[parent].excess[limit]
        if limit != Limit.CURRENT:
            station.outdone = is_milder
            net.stations[parent].outdone |= not is_milder
        else:  # more devices can help the parent, so it is never outdone
            own, before = net.trial.junctions[index], net.trial.junctions[parent]
            along = own.amps_re * before.amps_re + own.amps_im * before.amps_im
            station.outdone = is_milder and along[0] > 0 and along[1] > 0
    return any_broken


@kernel
def _add_row(net: Net, limit: int, junction: int) -> bool:
    for row in net.rows[: net.row_count]:
        if row.limit == limit and row.junction == junction:
            return True
    if net.row_count == MAX_ROWS:
        return False
    row = net.rows[net.row_count]
    for tier in range(len(row.tier_prices)):
        row.tier_prices[tier] = 0.0
    _begin(row, limit, junction)
    net.blocks[net.row_count // BLOCK_ROWS].up_to_date = False
    net.row_count += 1
    return True


@kernel
def forget_gains(net: Net) -> None:
    for block in range(block_count(net)):
        net.blocks[block].up_to_date = False


@kernel
def rule_on_limit(verdict: Verdict, net: Net, limit: int, index: int, excess: float) -> None:
    """Words an excess at a junction in the units that people know."""
    station, junction = net.stations[index], net.junctions[index]
    if limit == Limit.HIGH_VOLTAGE:
        verdict.rule, verdict.node = Rule.OVERVOLTAGE, station.max_bus
        verdict.limit, verdict.value = station.max_pu, station.max_pu + excess
    elif limit == Limit.LOW_VOLTAGE:
        verdict.rule, verdict.node = Rule.UNDERVOLTAGE, station.min_bus
        verdict.limit, verdict.value = station.min_pu, station.min_pu - excess
    else:
        branch, far = net.branches[junction.branch], worse_end_is_far(net, index)
        end = junction.far_end if far else 1 - junction.far_end
        limit_pu = (station.far_limit_pu if far else station.near_limit_pu) + branch.offset_pu
        current_pu = max(limit_pu + excess / station.per_rating, 0.0)
        verdict.rule, verdict.node = Rule.CURRENT, junction.branch
        verdict.limit, verdict.value = limit_pu * branch.base_a[end], current_pu * branch.base_a[end]
        if branch.heat != NONE and end == 1:
            heat = net.heats[branch.heat]
            if heat.allowed_load < heat.most_load:
                rule_on_heat(verdict, heat, current_pu / heat.rated_pu)


@kernel
def rule_on_collapse(verdict: Verdict) -> None:
    verdict.rule, verdict.node, verdict.limit, verdict.value = Rule.NO_FLOW, NONE, 0.0, 0.0
