"""The devices as the network sees them: a lever for each one's active power, then for each reactive power."""

from edge.control.correction import reactive_kvar
from edge.control.image import Cycle, Device
from edge.control.kernel import NONE, clip, kernel, other_leg
from edge.control.nearest import Variable, pin, set_path
from edge.control.network.image import Lever, Net
from edge.control.records import Table
from edge.control.window import add_to_window, reset_window


@kernel
def note_present(cycle: Cycle, devices: Table[Device], net: Net) -> None:
    """Puts what the devices are doing on trial."""
    for index, device in enumerate(devices):
        lever, belief = net.levers[index], device.belief
        lever.low = lever.present_low = belief.low_kw
        lever.high = lever.present_high = belief.high_kw
        lever.over, lever.under = belief.over_kw, belief.under_kw
        if not device.power.fresh:  # it may hold any setpoint that it has been sent, or have tripped
            lever.over = max(belief.setpoints.high, device.power.value, 0.0) - device.power.value
            lever.under = device.power.value - min(belief.setpoints.low, device.power.value, 0.0)

    for index, lever in enumerate(net.levers[len(devices) : net.lever_count]):
        device, sent = devices[lever.owner], net.sent_kvar[index]
        q_kvar = device.output.q_kvar
        if device.power.fresh:
            add_to_window(sent, q_kvar, q_kvar, cycle.now_s)
        else:
            reset_window(sent, min(sent.low, q_kvar, 0.0), max(sent.high, q_kvar, 0.0), cycle.now_s)
        lever.low, lever.high = lever.present_low, lever.present_high = sent.low, sent.high


@kernel
def sum_levers_kva(net: Net) -> tuple[complex, complex]:
    """The least and the most that the live devices give, as they are on trial."""
    low_kva = high_kva = 0j
    for lever in net.levers[: net.lever_count]:
        if lever.junction != NONE:
            low_kva += complex(0.0, lever.low) if lever.reactive else complex(lever.low, 0.0)
            high_kva += complex(0.0, lever.high) if lever.reactive else complex(lever.high, 0.0)
    return low_kva, high_kva


@kernel
def lay_reactive_paths(devices: Table[Device], variables: Table[Variable], net: Net) -> None:
    """The same three boxes as for active power, inside what that leaves of the kVA circle."""
    for index in range(len(devices), net.lever_count):
        lever, variable = net.levers[index], variables[index]
        device, active, active_lever = (
            devices[lever.owner],
            variables[lever.owner],
            net.levers[lever.owner],
        )
        demand, p_kw = device.demand, device.demand.base_kw
        base = variable.at = variable.rest = reactive_kvar(active, p_kw)
        variable.want, variable.moved_by = demand.q_kvar, NONE
        if not device.power.fresh:
            pin(variable, base)
            continue
        if active_lever.last_side * (active_lever.last_at - p_kw) > 0:
            p_kw = active_lever.last_at
        room = max(other_leg(active.radius, p_kw), abs(base))
        low, high = min(base, 0.0), max(base, 0.0)
        if demand.commands_q:
            low, high = clip(demand.low_kvar, -room, base), clip(demand.high_kvar, base, room)
        ramp_low, ramp_high = clip(active.q_low, low, base), clip(active.q_high, base, high)
        set_path(variable, (min(low, 0.0), low, ramp_low, ramp_high, high, max(high, 0.0)))


@kernel
def allow_for_curves(devices: Table[Device], net: Net) -> None:
    """A safe curve does not wait, so the others are aimed at where it will be once they have answered."""
    for index, device in enumerate(devices):
        if device.demand.lead_kw:
            net.levers[index].over += max(device.demand.lead_kw, 0.0)
            net.levers[index].under += max(-device.demand.lead_kw, 0.0)


@kernel
def try_at(lever: Lever, power: float) -> None:
    lever.low, lever.high = power - lever.under, power + lever.over


@kernel
def try_on_the_way(lever: Lever, low: float, high: float) -> None:
    """Whatever it may give between now and a setpoint in this range."""
    lever.low = min(lever.present_low, low - lever.under)
    lever.high = max(lever.present_high, high + lever.over)


@kernel
def try_answer(variables: Table[Variable], net: Net) -> None:
    for index, lever in enumerate(net.levers[: net.lever_count]):
        power = variables[index].at
        if lever.reactive:
            room = other_leg(variables[lever.owner].radius, variables[lever.owner].at)
            power = clip(power, -room, room)
        try_at(lever, power)


@kernel
def put_out_reactive(devices: Table[Device], variables: Table[Variable], net: Net) -> None:
    for index in range(len(devices), net.lever_count):
        output, radius = devices[net.levers[index].owner].output, variables[net.levers[index].owner].radius
        room = other_leg(radius, output.p_kw)
        output.q_kvar = clip(variables[index].found, -room, room)
