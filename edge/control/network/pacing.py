"""Holding back the moves that would break a limit if they came before those that make room for them."""

from edge.control.image import Cycle, Device, Rule
from edge.control.kernel import FALLS, RISES, ROUNDING_KW, clip, kernel
from edge.control.lanes import lanes, larger, most, where_positive
from edge.control.nearest import Variable
from edge.control.network.gains import block_count, gain, rows_of, zeros
from edge.control.network.image import BLOCK_ROWS, Lever, Net
from edge.control.network.levers import try_on_the_way
from edge.control.network.rows import find_rows, rule_on_limit
from edge.control.network.trial import FLOW_ERROR_PU, least_present_excess, solve_in_doubt, solve_range, weigh
from edge.control.records import Table
from edge.control.verdicts import copy_finding, rule_on

_MAX_ROUNDS = 4
_MARGIN_OF_EXCESS = 0.05
_CLEARLY_PASSED = 2e-3  # per unit of voltage, or of a rating


@kernel
def start_reactive(devices: Table[Device], variables: Table[Variable], net: Net) -> None:
    for index in range(len(devices), net.lever_count):
        lever, variable = net.levers[index], variables[index]
        lever.start = clip(devices[lever.owner].output.q_kvar, variable.path[0], variable.path[5])
        variable.goal = variable.found = variable.at


@kernel
def start_from_here(variables: Table[Variable], net: Net) -> None:
    for index, variable in enumerate(variables):
        net.levers[index].start = variable.found


@kernel
def pace(cycle: Cycle, devices: Table[Device], variables: Table[Variable], net: Net, relieving: bool) -> int:
    """Takes `found` back toward each lever's `start`. Returns the directions in which active power waits."""
    waiting = 0
    for attempt in range(0 if net.clear and not net.in_doubt else _MAX_ROUNDS + 1):
        any_moves = False
        for index, lever in enumerate(net.levers[: net.lever_count]):
            try_on_the_way(lever, variables[index].found, variables[index].found)
            lever.move, lever.withheld = _move(lever, variables[index].found), 0.0
            any_moves |= lever.move != 0
        if not any_moves:
            break
        if not (solve_in_doubt(net) if net.in_doubt else solve_range(net, net.trial)):
            _withhold_all(devices, net, net.trial.collapse_side, 1.0 if attempt >= _MAX_ROUNDS - 1 else 0.5)
        elif weigh(net):
            break
        elif not find_rows(net) or attempt == _MAX_ROUNDS:
            _withhold_by_rows(cycle, devices, net, relieving, True)
            if net.row_count == len(net.rows):
                _withhold_all(devices, net, 0.0, 1.0)
        elif not _withhold_by_rows(cycle, devices, net, relieving, False):
            break
        for index, lever in enumerate(net.levers[: net.lever_count]):
            if lever.withheld > 0:
                variables[index].found -= lever.withheld * lever.move
                waiting |= 0 if lever.reactive else RISES if lever.move > 0 else FALLS
    return waiting


@kernel
def _move(lever: Lever, found: float) -> float:
    """The part of its way that lies beyond what it may be giving already."""
    rise = found - max(lever.start, lever.present_high - lever.over)
    fall = found - min(lever.start, lever.present_low + lever.under)
    return rise if rise > ROUNDING_KW else fall if fall < -ROUNDING_KW else 0.0


@kernel
def _withhold_by_rows(cycle: Cycle, devices: Table[Device], net: Net, relieving: bool, wholly: bool) -> bool:
    """Each move waits by the largest share among the rows that it pushes against."""
    if not _find_shares(cycle, net, relieving, wholly):
        return False
    blocks = net.blocks[: block_count(net)]
    for index, lever in enumerate(net.levers[: net.lever_count]):
        shares = zeros()
        for block in blocks:
            shares = larger(shares, where_positive(block.gains[index].rows * lever.move, block.term))
        lever.withheld, verdict = most(shares), devices[lever.owner].output.verdict
        if lever.withheld > 0 and verdict.rule == Rule.NONE:
            for at, row in enumerate(net.rows[: net.row_count]):
                if row.share == lever.withheld and gain(net, at, index) * lever.move > 0:
                    copy_finding(row.verdict_on_the_way, verdict)
                    break
    return True


@kernel
def _find_shares(cycle: Cycle, net: Net, relieving: bool, wholly: bool) -> bool:
    """Leaves them in the blocks' terms too. Returns whether any move must wait."""
    any_waits, levers = False, net.levers[: net.lever_count]
    for block in range(block_count(net)):
        gains, wanted = net.blocks[block].gains, zeros()
        for index, lever in enumerate(levers):
            wanted += larger(gains[index].rows * lever.move, 0.0)
        for at in rows_of(net, block):
            row, wanted_excess = net.rows[at], net.rows[at].scale * wanted[at & 3]
            row.share = 0.0
            # A limit that cannot be met has given way to those before it, and must not hold up their relief.
            if row.excess <= 0 or wanted_excess == 0 or (relieving and row.unmet):
                continue
            needed = ((1 + _MARGIN_OF_EXCESS) * row.excess + FLOW_ERROR_PU) / wanted_excess
            row.share, any_waits = 1.0 if wholly else min(needed, 1.0), True
            rule_on_limit(row.verdict_on_the_way, net, row.limit, row.junction, row.excess)
            if relieving and least_present_excess(net, row) > _CLEARLY_PASSED:
                _note_passed(cycle, net, at)
        rows = net.rows[BLOCK_ROWS * block :]
        net.blocks[block].term = lanes(rows[0].share, rows[1].share, rows[2].share, rows[3].share)
    return any_waits


@kernel
def _note_passed(cycle: Cycle, net: Net, row: int) -> None:
    for index, lever in enumerate(net.levers[: net.lever_count]):
        if gain(net, row, index) * lever.move > 0:
            cycle.past_export |= lever.move > 0
            cycle.past_import |= lever.move < 0


@kernel
def _withhold_all(devices: Table[Device], net: Net, side: float, share: float) -> None:
    """With a side of 0, all moves wait because there are more broken limits than rows."""
    for lever in net.levers[: net.lever_count]:
        if lever.move and side * lever.move >= 0:
            lever.withheld, verdict = share, devices[lever.owner].output.verdict
            if verdict.rule == Rule.NONE:
                rule_on(verdict, Rule.NO_FLOW if side else Rule.NO_CORRECTION, 0.0, 0.0)
