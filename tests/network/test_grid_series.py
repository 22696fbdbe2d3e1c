"""A `grid` series whose devices stand at different places on the network."""

import pytest
from pytest import approx

from tests.control.sites import Trial, kw
from tests.network.feeders import battery_at, street, voltage_pu


@pytest.mark.parametrize("side", [1, -1])
def test_the_others_make_up_for_a_device_that_a_network_limit_curbs(side):
    site = Trial(network=street(), strong=battery_at("supply", 150), weak=battery_at("far", 150))
    site.plan({"grid": [side * 180]}, {"grid": kw(-200, 200), "strong": kw(-150, 150), "weak": kw(-150, 150)})
    seen = site.run(15, lambda: (site.plant.grid_kw, voltage_pu(site, "far")))
    grids_kw, voltages = zip(*seen, strict=True)
    assert max(abs(voltage - 1) for voltage in voltages) <= 0.0501
    assert grids_kw[-50:] == approx([side * 180] * 50, abs=1)
