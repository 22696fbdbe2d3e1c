"""Made-up sites, and models written by other means than training."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edge.advisors.history import DAY_MS, STEP_MS, History

BERLIN = ZoneInfo("Europe/Berlin")


def ms(text, zone=BERLIN):
    return int(datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()) * 1000


def local_times(start_ms, steps):
    return [datetime.fromtimestamp((start_ms + step * STEP_MS) / 1000, BERLIN) for step in range(steps)]


def office(days, start="2027-01-04", seed=1):
    """Busy on weekdays by the local clock, with noise that lingers, and clouds by the day."""
    random, steps = np.random.default_rng(seed), days * 48
    times = local_times(ms(start), steps)
    is_open = np.array([each.weekday() < 5 and 8 <= each.hour < 18 for each in times])
    drift = np.convolve(random.normal(0, 0.05, steps + 11), np.ones(12), "valid")
    load_kw = 1 + 2 * is_open + drift + random.normal(0, 0.05, steps)
    sun_h = np.array([(each - each.dst()).hour + each.minute / 60 for each in times])
    clear_kw = 3 * np.maximum(0, np.cos((sun_h - 12) / 11 * np.pi))
    pv_kw = clear_kw * np.repeat(random.uniform(0.3, 1, days), 48)
    return History(ms(start) + days * DAY_MS, load_kw, pv_kw)


def first_days(history, days):
    return history.before(history.start_ms + days * DAY_MS, days * 48)


def write_csv(path, history):
    rows = zip(local_times(history.start_ms, len(history)), history.load_kw, history.pv_kw, strict=True)
    lines = [f"{time:%Y-%m-%d %H:%M},{load:.4f},{pv:.4f}" for time, load, pv in rows]
    path.write_text("\n".join(["time,load (kW),pv (kW)", *lines]))
    return path


def yesterday_times(factors, **metadata):
    """A model of load alone, whose quantiles are yesterday's values times three factors."""
    graph = helper.make_graph(
        [helper.make_node("Mul", ["load_kw", "factors"], ["load_quantiles_kw"])],
        "foreign",
        [helper.make_tensor_value_info("load_kw", TensorProto.FLOAT, [1, 48])],
        [helper.make_tensor_value_info("load_quantiles_kw", TensorProto.FLOAT, [1, len(factors), 48])],
        [numpy_helper.from_array(np.float32(factors).reshape(1, -1, 1), "factors")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()
