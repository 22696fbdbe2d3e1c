"""Draws what goes wrong, and when. Every fault has ended by the end of the setting's length."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from hil.plant import Load, Meter, Pv, Unit
from hil.simulation.drafts import Drafts
from hil.simulation.forgeries import FLAWS, forge
from hil.simulation.link import Link, Weather
from hil.simulation.machine import Machine
from hil.simulation.messages import Message, TimeReset, pack, sign
from hil.simulation.oracle.oracle import Oracle
from hil.simulation.plane import Plane
from hil.simulation.sites import rating_kw
from hil.simulation.world import World
from hil.switchgear import Switch

_MEAN_GAP_BEATS = 45
_DAY_S = 86_400.0
_FATAL_ACTS = ("order", "revocation", "commit", "receipt", "journal", "write", "latches")


class Faults:
    def __init__(
        self, world: World, machine: Machine, link: Link, plane: Plane, drafts: Drafts, oracle: Oracle
    ) -> None:
        self._world, self._machine, self._link, self._plane = world, machine, link, plane
        self._drafts, self._oracle, self._dice = drafts, oracle, world.dice("faults")
        self._setting, self._loop = world.setting, world.loop
        self._standing: set[str] = set()
        self._reboots, self._resets = False, 0
        machine.on_down = self._restart
        every = (
            *(self._cut_link, self._spoil_link, self._replay, self._retain, self._forge),
            *(self._ail, self._ail, self._step_clock, self._fill_disk, self._slow_disk),
            *(self._kill, self._kill, self._reboot, self._terminate, self._stop),
            *((self._shift_frequency,) if "frequency" in self._setting.tables else ()),
            *((self._trip, self._tag) if world.plant.switchgear else ()),
        )
        # Each seed leaves some kinds out, so that the others meet more often.
        self._kinds = [kind for kind in every if self._dice.random() < 0.7] + [self._step_load] * 3
        self._loop.call_later(20 * self._setting.beat_s, self._strike)
        self._loop.call_at(self._setting.length_s, lambda: machine.life.spare())

    def _strike(self) -> None:
        if self._loop.now_s < self._setting.length_s:
            self._dice.choice(self._kinds)()
            gap_beats = self._dice.expovariate(self._setting.pace / _MEAN_GAP_BEATS)
            is_burst = self._dice.random() < 0.3
            self._loop.call_later(
                (self._dice.uniform(0, 5) if is_burst else gap_beats) * self._setting.beat_s, self._strike
            )

    def _count(self, kind: str, detail: str = "") -> None:
        self._world.faults[kind] += 1
        self._world.note(f"fault: {kind} {detail}".strip())

    def _later(self, longest_beats: float, end: Callable[[], None]) -> None:
        span_s = longest_beats ** self._dice.random() * self._setting.beat_s
        self._loop.call_at(min(self._loop.now_s + span_s, self._setting.length_s), end)

    def _hold(self, kind: str, longest_beats: float, change: Callable[[bool], None]) -> None:
        def end() -> None:
            self._standing.remove(kind)
            self._world.note(f"over: {kind}")
            change(False)

        if kind not in self._standing:
            self._standing.add(kind)
            self._count(kind)
            change(True)
            self._later(longest_beats, end)

    def _cut_link(self) -> None:
        self._hold("link cut", 1000, self._link.cut)

    def _spoil_link(self) -> None:
        dice = self._dice
        weather = Weather(
            dice.uniform(0, 0.6), dice.uniform(0, 0.6), dice.choice([1, 10, 100]) * self._setting.beat_s
        )
        self._hold(
            "loss, repeats and delay",
            400,
            lambda on: setattr(self._link, "weather", weather if on else Weather()),
        )

    def _retain(self) -> None:
        self._hold("retained messages", 200, partial(setattr, self._link, "retains"))

    def _replay(self) -> None:
        self._count("replay")
        for message in self._dice.sample(self._link.hoard, min(len(self._link.hoard), 6)):
            self._link.send_down(message)

    def _forge(self) -> None:
        self._count("forgery")
        for flaw in self._dice.sample(FLAWS, 3):
            self._link.send_down(forge(flaw, self._world, self._drafts, self._dice))

    def _fill_disk(self) -> None:
        self._hold("full disk", 60, partial(self._change_disk, "is_disk_full"))

    def _slow_disk(self) -> None:
        quick_s, slow_s = self._world.disk_delay_s, self._dice.uniform(0.1, 5)
        self._hold("slow disk", 200, lambda on: self._change_disk("disk_delay_s", slow_s if on else quick_s))

    def _change_disk(self, attribute: str, value: object) -> None:
        self._oracle.events.foresee_disk_change()
        setattr(self._world, attribute, value)

    def _ail(self) -> None:
        world, dice = self._world, self._dice
        name, device = dice.choice(list(world.plant.devices.items()))
        slow_s = dice.uniform(0.2, 1.5) * self._setting.devices[name]["timeout_s"]
        ailments: dict[str, tuple[str, object]] = {"dead": ("online", False), "slow": ("reply_s", slow_s)}
        if isinstance(device, Unit | Meter):
            ailments["frozen"] = "frozen", True
        if isinstance(device, Unit):
            ailments["disobedient"] = "gain", dice.choice([0, 0.5, 1.2])
        if isinstance(device, Switch):
            ailments |= {each: (each, True) for each in ("stuck", "jams", "faulty", "local")}
        if name in world.ailments:
            return
        ailment, (attribute, value) = dice.choice(list(ailments.items()))
        sound = getattr(device, attribute)

        def end() -> None:
            setattr(device, attribute, sound)
            del world.ailments[name]
            world.ailing_until_s = self._loop.now_s
            world.disturb(f"over: {name} is {ailment}")

        setattr(device, attribute, value)
        world.ailments[name], world.disturbed_s = ailment, self._loop.now_s
        self._count(
            "switchgear fault" if isinstance(device, Switch) else f"{ailment} device",
            f"({name}: {attribute} {value})",
        )
        self._later(150, end)

    def _step_load(self) -> None:
        plant, dice, units = self._world.plant, self._dice, self._setting.units
        name = dice.choice([*units, "base"])
        unit, share = plant.units.get(name), dice.choice([0, 1, dice.random(), dice.random()])
        if isinstance(unit, Pv):
            unit.sun_kw = share * rating_kw(units[name])
        elif isinstance(unit, Load):
            unit.demand_kw = share * rating_kw(units[name])
        elif plant.feeder:
            name, plant.feeder.load_scale = "base", 2 * share
        else:
            name, plant.base_load_kw = "base", 0.5 * share * sum(map(rating_kw, units.values()))
        self._world.disturbed_s = self._loop.now_s
        self._count("load or sun step", f"({name} to {share:.0%})")

    def _shift_frequency(self) -> None:
        def shift(on: bool) -> None:
            self._world.plant.frequency_hz = 50 + on * self._dice.choice([-0.6, -0.3, 0.3, 0.6])
            self._world.disturb(f"frequency {self._world.plant.frequency_hz} Hz")

        self._hold("frequency event", 60, shift)

    def _trip(self) -> None:
        self._world.plant.switchgear["breaker"].closed = False
        self._world.disturbed_s = self._loop.now_s
        self._count("breaker trip")

    def _step_clock(self) -> None:
        """After a leap into the future, the root keys reset the time once the system clock is right again."""
        world = self._world
        offset_s = self._dice.choice([self._dice.uniform(-25, 25)] * 2 + [-13 * _DAY_S, 3 * _DAY_S])

        def step(on: bool) -> None:
            world.clock_offset_s = offset_s * on
            world.note(f"the system clock is off by {world.clock_offset_s:g} s")
            self._oracle.see_clock_step()
            if not on and offset_s > _DAY_S:
                self._resets += 1
                fields = {"issued_at_ms": world.now_ms, "version": self._resets}
                payload = pack(sign("time_reset", fields, self._setting.keys["root"]))
                self._plane.send(Message("time_reset", payload, TimeReset(world.now_ms)))

        self._hold("clock step", 100, step)

    def _kill(self) -> None:
        if self._world.is_up:
            acts = (*_FATAL_ACTS, *(["operation"] * 5 if self._world.plant.switchgear else []))
            self._machine.life.doom(
                self._dice.choice(acts),
                self._dice.randint(0, 5),
                lambda act: self._count("kill -9", f"(at the next {act})"),
            )

    def _reboot(self) -> None:
        if self._world.is_up:
            self._count("power cut")
            self._reboots = True
            self._machine.life.end()

    def _terminate(self) -> None:
        if self._world.is_up and self._loop.now_s < self._setting.length_s - 50 * self._setting.beat_s:
            self._count("SIGTERM")
            self._machine.terminate()

    def _restart(self) -> None:
        world, after_reboot, self._reboots = self._world, self._reboots, False
        down_s = 1 + 30 ** self._dice.random() * self._setting.beat_s
        for beat in range(1, math.ceil(down_s / self._setting.beat_s)):
            self._loop.call_later(beat * self._setting.beat_s, world.advance_plant)
        if after_reboot and not self._setting.tables["clock"]["has_rtc"] and world.is_clock_synchronised:
            world.is_clock_synchronised = False
            self._later(300, partial(setattr, world, "is_clock_synchronised", True))
        self._loop.call_later(down_s, self._machine.start, after_reboot)

    def _stop(self) -> None:
        def note(stopped: bool) -> None:
            self._world.is_stopped = stopped
            self._world.disturb("stopped" if stopped else "released")

        self._latch(
            "local stop", ("stop",), ("release",), partial(setattr, self._world, "is_stopped", None), note
        )

    def _tag(self) -> None:
        name, tagged = self._dice.choice(list(self._world.plant.switchgear)), self._world.tagged
        self._latch(
            "tag", ("tag", name, "work"), ("untag", name), tagged.clear, lambda on: tagged.update([name] * on)
        )

    def _latch(
        self,
        kind: str,
        on: tuple[str, ...],
        off: tuple[str, ...],
        doubt: Callable[[], None],
        note: Callable[[bool], None],
    ) -> None:
        """An operator gives one command and later the other, each until the daemon has answered it."""

        def insist(is_on: bool, answered: list[bool]) -> None:
            def take(_reply: Mapping[str, object]) -> None:
                if not answered:
                    answered.append(True)
                    note(is_on)
                    if is_on:
                        self._loop.call_later(patience_s, self._later, 60, partial(insist, False, []))
                    else:
                        self._loop.call_later(patience_s, self._standing.remove, kind)

            if not answered:
                if self._machine.takes_commands:
                    doubt()
                    name, *arguments = on if is_on else off
                    self._machine.command(name, take, *arguments)
                self._loop.call_later(patience_s, insist, is_on, answered)

        patience_s = max(12, self._setting.beat_s)  # longer than the slowest disk takes
        if kind not in self._standing:
            self._standing.add(kind)
            self._count(kind)
            insist(True, [])
