"""The checks of a scenario that need its plant, or its messages drawn up. Each raises BadFile."""

from edge.protocol.messages import GRID
from edge.site.reading import check_known
from edge.site.section import Contradiction
from hil.trial import events
from hil.trial.paperwork import Office
from hil.trial.probe import TICK_S, Probe
from hil.trial.scenario import Scenario
from hil.trial.stage import Stage

_MAX_SAMPLES = 50_000_000


def rehearse(scenario: Scenario) -> Stage:
    with scenario.blaming(""):
        stage = Stage(scenario.rigged, scenario.plant)
    office, signals = Office(scenario.rigged), Probe(stage.plant, {}).signals
    for index, event in enumerate(scenario.timeline):
        if isinstance(event, events.Message):
            with scenario.blaming(f"timeline[{index}]"):
                office.draw_up(event, 0)
    for index, expectation in enumerate(scenario.expectations):
        with scenario.blaming(f"expect[{index}]"):
            for key, bounded in (("signal", expectation), ("whenever.signal", expectation.whenever)):
                if bounded and not bounded.signals_among(signals):
                    if bounded.signal.rpartition(".")[0] == stage.plant.grid_meter != GRID:
                        raise Contradiction(
                            key, f"names the grid meter; for the truth there, write {GRID}.p_kw"
                        )
                    check_known(key, bounded.signal, signals, "a signal of this plant")
    if scenario.duration_s > (longest_s := _MAX_SAMPLES * TICK_S / len(signals)):
        mend = f"make it at most {longest_s:.0f} s"
        with scenario.blaming(""):
            raise Contradiction("end_s", f"is too late to keep this plant's {len(signals)} signals; {mend}")
    return stage
