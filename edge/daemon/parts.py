"""The parts of the control process, wired to each other and to the state folder."""

import logging
from functools import partial
from importlib.metadata import version

from edge.authority.authority import Authority
from edge.authority.roots import Roots
from edge.control.checker import Checker
from edge.daemon.advice.advisors import Advisors
from edge.daemon.captures import Captures
from edge.daemon.clock import Clock
from edge.daemon.control_loop import ControlLoop
from edge.daemon.desk import Desk
from edge.daemon.forwarder import Forwarder
from edge.daemon.holdings import Holdings
from edge.daemon.host import Host
from edge.daemon.latching import Latching
from edge.daemon.memory_book import MemoryBook
from edge.daemon.recorder import Recorder
from edge.daemon.reporter import Reporter
from edge.daemon.reports.deviations import Deviations
from edge.daemon.reports.execution_book import ExecutionBook
from edge.daemon.reports.room import room_to_move
from edge.daemon.reports.samples import Samples
from edge.daemon.reports.telemetry import Telemetry
from edge.daemon.restrictions.book import Restrictions
from edge.daemon.restrictions.saved import lack_of_meter
from edge.daemon.root_book import RootBook
from edge.daemon.sequencer import Sequencer
from edge.daemon.state_dir import gateway_key
from edge.daemon.tags import Tags
from edge.daemon.timekeeper import Timekeeper
from edge.field.field import Field
from edge.site.site import Site
from edge.store import latches, salvage, tables, trust
from edge.store.journal import Scribe
from edge.store.writer import Housekeeping

_FIRST_COMMIT_PATIENCE_S = 10.0

log = logging.getLogger(__name__)


class Disk:
    """The state folder of a daemon that has its lock."""

    def __init__(self, site: Site, clock: Clock, host: Host) -> None:
        """Raises a StoreError if the latches cannot be read. The store may fail."""
        state_dir = site.state_dir
        self.run, self.is_run_counted = latches.begin_run(state_dir)
        self.key = gateway_key(state_dir)
        clock.resume(trust.load_time(state_dir))
        housekeeping = Housekeeping(
            site.store.database_bytes - tables.OVERHEAD_BYTES,
            lambda: clock.floor()[0],
            lambda: tables.save_floor(*clock.floor()),
            partial(salvage.mark_if_damaged, state_dir),
            partial(salvage.check_room, state_dir),
        )
        self.writer = host.writer(
            partial(salvage.claim_store, state_dir), Scribe(self.key, site.id), housekeeping
        )
        self.latching = Latching(state_dir, host.thread("latches"))

    def close(self) -> None:
        self.writer.close()
        self.latching.close()


class Parts:
    def __init__(
        self, site: Site, checker: Checker, field: Field, disk: Disk, clock: Clock, host: Host
    ) -> None:
        self.site, self.checker, self.disk, self.clock, self.host = site, checker, disk, clock, host
        writer, latching = disk.writer, disk.latching
        self.build: dict[str, object] = {}
        self.is_stopped_locally = latches.is_stopped(site.state_dir)
        recorder = self.recorder = Recorder(writer, clock)
        self.loop = ControlLoop(site, checker, field, clock.monotonic_s)
        self.loop.on_written = recorder.note_write
        self.captures = Captures(site, checker, self.loop, recorder, site.store.captures_bytes)
        if host.takes_captures:
            self.captures.start()

        roots = Roots(site, trust.load_root_updates(site.state_dir))
        authority = Authority(site, roots.keyring)
        authority.void_permits(clock.saved().reset_at_ms)
        self.uplink = host.uplink(site, roots.keyring)
        # A run that could not be counted goes on from the last one's numbers, whatever they were.
        first_seq = 1 if disk.is_run_counted else 1000 * clock.stamp_ms()
        self.reporter = Reporter(site.id, disk.run, disk.key, clock, self.uplink, first_seq, host.repeat_s)
        self.timekeeper = Timekeeper(clock, latching, recorder, self.reporter.send, host.random_bytes)
        self.forwarder = Forwarder(site, disk.key, writer, clock, self.reporter.send)

        self.memory = MemoryBook(checker, field.memory, writer, clock)
        self.tags = Tags(site, recorder, clock)
        self.sequencer = Sequencer(site, checker, field, self.tags.hung, writer, recorder, clock)
        self.restrictions = Restrictions(site, checker, field, recorder, clock)
        self.restrictions.on_stop = self.sequencer.withdraw

        self.samples = Samples(site, field.drivers)
        self._telemetry = Telemetry(site, self.samples, self.room, writer, recorder, clock)
        self._executions = ExecutionBook(
            self.samples, self.sequencer, field.observes, writer, recorder, clock
        )
        self.holdings = Holdings(authority, checker, self._executions, writer, latching, recorder, clock)
        self.holdings.on_ended = self.sequencer.note_ended
        self._deviations = Deviations(site, self.holdings, self.reporter.send)
        self._judges_deviations = False
        self._executions.on_completed = self._deviations.note_completed
        self.roots = RootBook(
            site, roots, authority, self.holdings, checker, self.uplink, latching, recorder, clock
        )
        self.advisors = (
            Advisors(site, site.advisors, authority, checker, recorder, clock) if site.advisors else None
        )
        self.desk = Desk(
            authority,
            self.holdings,
            self.roots,
            self.timekeeper,
            self.forwarder,
            self.advisors,
            recorder,
            self.reporter,
        )

    @property
    def powers_kw(self) -> dict[str, float]:
        """Of each device that takes a setpoint, and of `grid`. NaN is no value."""
        return dict(zip(self.samples.targets, self.samples.powers_kw.tolist(), strict=True))

    @property
    def socs_pct(self) -> dict[str, float]:
        """Of each device that has a present reading of it."""
        readings = self.samples.by_series().items()
        return {name: value for (name, point), value in readings if point == "soc_pct" and 0 <= value <= 100}

    def room(self) -> dict[str, float]:
        return room_to_move(self.checker.tables, self.powers_kw)

    def begin(self, site_digest: bytes, is_test_move: bool = False) -> None:
        """Before the first cycle. It waits for the disk, to learn whether the held plans may resume.

        A test move has shorter curves of its own, and expects devices to deviate.
        """
        self._judges_deviations = not (is_test_move or self.loop.field.observes)
        observes, run = self.loop.field.observes, self.disk.run
        self.build = {"version": version("vpp-edge"), "site_digest": site_digest}
        stopped = self.is_stopped_locally
        self.recorder.record("start", run=run, **self.build, stopped=stopped, observing=observes)
        self.roots.begin(takes_curves=not is_test_move)
        if problem := lack_of_meter(self.site, self.restrictions.of_dispatch):
            self.recorder.record("fault", detail=problem)
            log.warning("Every device is held SAFE. %s", problem)
        if self.disk.writer.wait_for_commit(_FIRST_COMMIT_PATIENCE_S):
            self._restore(resumes=True)
            if self.advisors:
                self.advisors.resume(self.holdings.plans)
        else:
            log.error("No plan resumes, and no order is taken until the store can be written.")

    def prepare_cycle(self) -> int | None:
        """Between a cycle's readings and its step. Returns the time."""
        if not self.holdings.is_restored and not self.disk.writer.is_behind:
            self._restore(resumes=False)
        now_ms = self.clock.now_ms()
        self.restrictions.follow()
        self.sequencer.follow(now_ms)
        self.holdings.prepare_cycle(now_ms)
        if self.advisors and now_ms is not None:
            self.advisors.counsel.enter(now_ms)
        return now_ms

    def keep_books(self, now_ms: int | None) -> None:
        """After a cycle's writes have left."""
        outcomes, now_s = self.loop.outcomes, self.clock.monotonic_s()
        self.timekeeper.follow(self.uplink.connection)
        self.recorder.note_cycle(self.loop)
        self.roots.follow()
        self.samples.take(now_s)
        plans, unadvised = self.holdings.plans, set()
        if self.advisors and now_ms is not None:
            self.advisors.follow(plans, outcomes, now_ms)
            unadvised = self.advisors.counsel.unadvised(now_ms)
        self._executions.follow(plans, outcomes, unadvised, now_ms)
        if now_ms is not None and self._judges_deviations:
            self._deviations.follow(outcomes, self.powers_kw, now_ms, now_s)
        if self.holdings.is_restored:
            self.memory.save_if_due(now_ms)
        self._telemetry.follow()

    def close_books(self) -> None:
        if self.holdings.is_restored:
            if (now_ms := self.clock.now_ms()) is not None:
                self.holdings.save_energy(now_ms)
            self.memory.save(now_ms)
            self._executions.report_all()
            self._executions.save()
        if self.advisors:
            self.advisors.close()
        self._telemetry.close()
        self.timekeeper.save()

    def _restore(self, resumes: bool) -> None:
        with tables.reading_store(self.site.state_dir) as database:
            self.clock.raise_floor(*tables.load_floor(database))
            self.memory.restore(database, self.clock.now_ms())
            self.holdings.restore(database, resumes)
            self.sequencer.restore(database, self.holdings.plans)
            self._deviations.restore(database)
        self._executions.report_all()
