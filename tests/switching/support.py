"""The compiled checker, with readings that a test sets."""

from dataclasses import dataclass

from edge.control.checker import Checker, Measurement
from edge.control.switching.tables import Request, Standing
from tests.switching.yard import NORMALLY_CLOSED, on_paper

NOW_S = 1000.0
BETWEEN, OPEN, CLOSED, FAULTY = 0.0, 1.0, 2.0, 3.0


@dataclass
class Reply:
    values: dict
    read_at_s: float = NOW_S


class Panel:
    """The interlocks have readings of their own, so the rest of the checker is given none."""

    def __init__(self, tables, closed=NORMALLY_CLOSED):
        self.site = on_paper(tables)
        self.checker = Checker(self.site)
        self.checker.freeze(dict.fromkeys(self.site.devices, Measurement()), NOW_S, None, stopped=False)
        self.set(closed)

    def set(self, closed):
        self.replies = {
            name: Reply({"position": CLOSED if name in closed else OPEN, "local": 0.0, "voltage_v": 0.0})
            for name in self.site.devices
        }

    def age(self, name, past_stale_s):
        self.replies[name].read_at_s = NOW_S - self.site.devices[name].stale_after_s - past_stale_s

    def judge(self, target, closes, de_energises=(), operations_left=1, **standing):
        """Returns what blocks it, or None."""
        request = Request(target, closes, de_energises, operations_left)
        self.checker.switching.ask(request, Standing(**standing), self.replies)
        self.checker.step()
        return self.checker.switching.block()

    def verdict(self, *arguments, **keywords):
        block = self.judge(*arguments, **keywords)
        return block and (block.rule.name.lower(), block.element)
