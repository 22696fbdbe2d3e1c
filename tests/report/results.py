"""Results as a runner might leave them."""

import math
from dataclasses import replace

import numpy as np

from hil.trial.result import Band, Check, Gateway, Limit, Mark, Result, Trace, Verdict, Wiring

RATE_HZ = 50
SITE_DIGEST = "5e" * 32
GATEWAY = Gateway(
    machine="gw-7, Raspberry Pi 4 Model B, 4 cores, Linux 6.6, Python 3.11",
    version="0.1.0",
    code_digest="c0" * 32,
    site_digest=SITE_DIGEST,
    key="7a" * 32,
    step_us={"p50": 21.5, "p99": 88.0, "max": 412.0},
    cycles=300,
    late_cycles=0,
)


def never_began(**changes):
    result = Result(
        name="full-disk",
        title="A full disk",
        about="The journal's disk fills while a plan runs.",
        scenario_text='title = "A full disk"\n',
        scenario_digest="d1" * 32,
        started_at_ms=1_798_761_600_000,
        verdict=Verdict.NOT_RUN,
        problem="The gateway is on another host, and no disk hook was given.",
        rig_machine="bench-2, 8 cores",
    )
    return replace(result, **changes)


def passed(duration_s=30.0, **changes):
    """A load trips a third of the way through, and the battery takes up the export."""
    times_s = np.arange(0, duration_s, 1 / RATE_HZ)
    trip_s, end_s = duration_s / 3, duration_s
    load_kw = np.where(times_s < trip_s, -120.0, -20.0) + np.random.default_rng(1).normal(0, 1, len(times_s))
    setpoint_kw = np.where(times_s < trip_s + 0.5, 60.0, -12.0)
    battery_kw = -12 + 72 * np.exp(-np.maximum(times_s - trip_s - 0.7, 0) / 0.5)
    grid_kw = 130 + load_kw + battery_kw
    signals = {
        "grid.p_kw": grid_kw,
        "grid.frequency_hz": np.full_like(times_s, 50),
        "battery.p_kw": battery_kw,
        "battery.setpoint_kw": setpoint_kw,
        "battery.soc_pct": 60 - np.cumsum(battery_kw) / RATE_HZ / 360,
        "mill.p_kw": load_kw,
        "yard.voltage_pu": 1 + grid_kw / 4000,
    }
    result = never_began(
        name="load-rejection",
        title="Export limiting after a load rejection",
        about="A 100 kW load trips while the site exports. The gateway must bring export back to its limit.",
        duration_s=duration_s,
        verdict=Verdict.PASS,
        problem=None,
        checks=[
            Check("The order is accepted", Verdict.PASS, "The receipt says accepted."),
            Check(
                "Export is at most 105 kW from 3 s after the trip",
                Verdict.PASS,
                "At most 101.9 kW.",
                Band("grid.p_kw", trip_s + 3, end_s, -math.inf, 105),
                (trip_s + 3, 101.9),
            ),
        ],
        marks=[Mark(1.0, "An order for 60 kW", False), Mark(trip_s, "The mill trips", True)],
        trace=Trace(times_s, signals),
        asked=[Band("battery.p_kw", 1, end_s, 60, 60)],
        limits=[
            Limit("grid.p_kw", "Export limit", 100),
            Limit("grid.p_kw", "Import limit", -2000),
            Limit("yard.voltage_pu", "Highest", 1.05),
            Limit("yard.voltage_pu", "Lowest", 0.95),
        ],
        modes={"battery": [(0, "SAFE"), (1, "PLAN"), (0.6 * end_s, None), (0.8 * end_s, "HOLD")]},
        wiring=[
            Wiring("battery", "battery", "sunspec", "tcp://127.0.0.1:5020/1", False),
            Wiring("meter", "meter", "sunspec", "tcp://127.0.0.1:5021/1", False),
        ],
        gateway=GATEWAY,
        broker="Mosquitto 2.0",
        site_text='name = "yard"\n',
        site_digest=SITE_DIGEST,
        log="INFO started\n",
    )
    return replace(result, **changes)


def failed():
    result = passed(name="too-slow", title="Export is back within a second", verdict=Verdict.FAIL)
    band = Band("grid.p_kw", 10.5, 13, -math.inf, 105)
    check = Check("Export is at most 105 kW", Verdict.FAIL, "170.4 kW at 10.6 s.", band, (10.6, 170.4))
    return replace(result, checks=[*result.checks, check])


def with_signals(signals, **changes):
    """The trial that passed, with these signals as well."""
    result = passed(**changes)
    times_s = result.trace.times_s
    more = {name: np.broadcast_to(values, times_s.shape).astype(float) for name, values in signals.items()}
    return replace(result, trace=Trace(times_s, {**result.trace.signals, **more}))


def crowded(duration_s=30.0):
    """The largest site that the gateway takes: 64 devices and 130 buses."""
    times_s = np.arange(0, duration_s, 1 / RATE_HZ)
    random, swell = np.random.default_rng(2), np.sin(np.pi * times_s / duration_s)
    units = {f"unit{count:02}": ("battery", "pv")[count % 2] for count in range(64)}
    signals, limits, asked = {}, [], []
    for count, name in enumerate(units):
        signals[f"{name}.setpoint_kw"] = setpoint_kw = np.where(times_s < 5, 0, 20.0 + count)
        signals[f"{name}.p_kw"] = setpoint_kw + random.normal(0, 0.5, len(times_s))
        asked.append(Band(f"{name}.p_kw", 5, duration_s, 20 + count, 20 + count))
    for count in range(130):
        signals[f"bus{count}.voltage_pu"] = 1 + swell * (count - 50) / 2000
        signals[f"line{count}.current_a"] = (50 + count) * (1 + swell)
        limits.append(Limit(f"bus{count}.voltage_pu", "Highest", 1.05))
        limits.append(Limit(f"bus{count}.voltage_pu", "Lowest", 0.95))
        limits.append(Limit(f"line{count}.current_a", "Rating", 150 + 3 * count))
    result = with_signals(signals, duration_s=duration_s, name="crowd", title="A large site", asked=asked)
    return replace(
        result,
        limits=[*result.limits, *limits],
        modes={name: [(0, "DEFAULT"), (5, "SAFE" if name == "unit07" else "PLAN")] for name in units},
        wiring=[Wiring(name, kind, "sunspec", "tcp://127.0.0.1:5020", False) for name, kind in units.items()],
    )


def named_throughout(text):
    """A trial with `text` in every place that a user or a gateway can write to."""
    signal = f"{text}.p_kw"
    return with_signals(
        {signal: 5, f"{text}.voltage_pu": 1},
        **dict.fromkeys(("name", "title", "about", "problem", "scenario_text", "scenario_digest"), text),
        **dict.fromkeys(("rig_machine", "broker", "site_text", "site_digest", "log"), text),
        checks=[Check(text, Verdict.FAIL, text, Band(signal, 1, 2, 0, 1), (1, 5))],
        marks=[Mark(1, text, True)],
        limits=[Limit(signal, text, 6)],
        modes={text: [(0, text)]},
        wiring=[Wiring(text, text, text, text, True)],
        gateway=Gateway(True, text, text, text, text, text),
    )
