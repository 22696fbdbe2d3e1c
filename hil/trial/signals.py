"""What can be measured at a plant's terminals, by the names that scenarios and reports use."""

from typing import NamedTuple


class Quantity(NamedTuple):
    name: str
    unit: str


QUANTITIES = {
    "p_kw": Quantity("Active power", "kW"),  # of the grid, a battery, PV or a load
    "q_kvar": Quantity("Reactive power", "kvar"),  # of the same
    "setpoint_kw": Quantity("Setpoint", "kW"),  # that a battery, PV or a load holds
    "soc_pct": Quantity("State of charge", "%"),
    "frequency_hz": Quantity("Frequency", "Hz"),  # of the grid
    "voltage_pu": Quantity("Voltage", "pu"),  # of a bus; a dead one's is 0
    "current_a": Quantity("Current", "A"),  # of a line or a transformer
    "top_oil_c": Quantity("Top oil", "°C"),
    "hot_spot_c": Quantity("Hot spot", "°C"),
    "closed": Quantity("Position", ""),  # of switchgear: 1 or 0
    "commands": Quantity("Commands received", ""),  # by switchgear, since the trial began
}
