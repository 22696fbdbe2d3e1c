"""kill -9 at random moments under traffic. The disk and the plant are judged after each."""

import shutil
import time
from collections import Counter
from contextlib import closing
from itertools import cycle, islice

from edge.daemon import admin
from hil.feeder import Feeder
from hil.plant import Battery, Plant
from hil.processes import Program
from hil.rig import open_rig
from tests.endurance import evidence
from tests.endurance.collector import Collector
from tests.endurance.traffic import Traffic
from tests.wire.depot import SITE, wait_for, wall_ms
from tests.wire.sender import PATIENCE_S

_AIMED = ("mid-step", "restoring", "order accepted", "revocation accepted")
MOMENTS = (*_AIMED, "any time", "loading", "any time", "mid-step", "order accepted", "any time")
_SPURS = [f"spur {number}" for number in range(6)]
_COMPILING_S = 300


def spur_site():
    patient = {"timeout_s": 10, "stale_after_s": 120}
    devices = {"meter": SITE["devices"]["meter"], "battery": SITE["devices"]["spare"] | {"bus": "in"}}
    for name in _SPURS:
        devices[name] = {"kind": "breaker", "buses": ["in", f"{name} bus"], "travel_s": 1, **patient}
    buses = {bus: {"kv": 0.4} for bus in ("in", *(f"{name} bus" for name in _SPURS))}
    network = {"buses": buses, "sources": {"utility": {"bus": "in"}}}
    return SITE | {"cycle_s": 0.03, "devices": devices, "network": network, "sync": {"interval_s": 1}}


class Campaign:
    def __init__(self, rig, collector, random):
        self.rig, self.daemon, self.collector, self.random = rig, rig.daemon, collector, random
        self.gear, self.commands, self.lines, self.counts = rig.plant.switchgear, [], {}, Counter()
        for name, switch in self.gear.items():
            switch.travel_s = 0.08
            switch.command = self._noting(name, switch.command)
        self.traffic = Traffic(collector, self.gear, self.commands, random)
        collector.acknowledges = lambda _arrival: random.random() < 0.95

    def _noting(self, name, command):
        def note(to):
            command(to)
            self.commands.append((name, to))

        return note

    def live_until(self, moment):
        if moment in ("loading", "restoring"):
            self._begin_to_start(moment)
            return
        self.start()
        end_s = time.monotonic() + self.random.uniform(0.1, 1.2)
        self._keep_busy(lambda: time.monotonic() > end_s)
        counts = self.traffic.counts
        if moment == "mid-step":
            self.traffic.spares_sequences = True  # one that is revoked could not repeat its step anyway
            self._keep_busy(self.traffic.has_a_switch_on_its_way)
        elif moment != "any time":
            before = counts[moment]
            self._keep_busy(lambda: counts[moment] > before)

    def start(self):
        self.daemon.start()
        self.check_what_is_held()
        self.daemon.wait_for_link()
        self.traffic.spares_sequences = False

    def _begin_to_start(self, moment):
        """The latches are the first thing that a start writes."""
        latches = self.daemon.state_dir / "latches.db"
        before_ns = latches.stat().st_mtime_ns
        self.daemon._launch(lambda: True, "the daemon", _COMPILING_S)
        end_s = time.monotonic() + (self.random.uniform(0, 1) if moment == "loading" else _COMPILING_S)
        while latches.stat().st_mtime_ns == before_ns and time.monotonic() < end_s:
            assert self.daemon.process.poll() is None, self.daemon.last_words()
            time.sleep(0.001)
        time.sleep(self.random.uniform(0, 0.25) ** 2 * 4)

    def _keep_busy(self, is_time):
        act_s, deadline_s = 0, time.monotonic() + 120
        while True:
            list(self.collector.pump())
            if is_time():
                return
            assert time.monotonic() < deadline_s, "The moment never came."
            if time.monotonic() > act_s:
                act_s = time.monotonic() + self.random.expovariate(25)
                self.traffic.act()
                self.traffic.repeat()
            time.sleep(0.001)

    def kill(self):
        assert self.daemon.process.poll() is None, self.daemon.last_words()
        moving = [switch for switch in self.gear.values() if not switch.position]
        Program.kill(self.daemon)  # without first asking for its status, which would choose the moment
        self.counts["kills with a switch on its way"] += bool(moving)
        wait_for(lambda: all(switch.position for switch in self.gear.values()), "the switches to arrive")
        for switch in moving:  # by hand, so that by its position alone the step would run again
            switch.closed = not switch.closed
        list(self.collector.pump())

    def check_the_disk(self):
        """On a copy, so that recovering the files is left to the daemon."""
        copy = self.daemon.state_dir.with_name("copy")
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        for path in (*self.daemon.state_dir.glob("*.db*"), self.daemon.state_dir / "gateway.pub"):
            shutil.copy(path, copy)
        before, self.lines = self.lines, evidence.verified_lines(copy)
        assert before.items() <= self.lines.items(), "the journal was rewritten"
        assert self.collector.archive.records["journal"].items() <= self.lines.items()

        admitted = {
            bytes.fromhex(each["permit_digest"]) for each in evidence.of_kind(self.lines, "admission")
        }
        bans = evidence.query(copy / "store.db", "SELECT subject FROM revocations")
        bans = {subject for (subject,) in bans}  # with a sound disk, the answer waits for both files
        for proposal in self.traffic.proposals:
            assert proposal.accepted <= admitted, "an accepted order is not in the journal"
            names = {proposal.digest, proposal.draft.parts["proposal"].get("envelope_ref")}
            assert not proposal.revoked_at or names & bans, "an accepted revocation is not on disk"

    def check_what_is_held(self):
        """Before the plane repeats anything, which would hide a loss."""
        plans = wait_for(self.daemon.status, "the daemon to answer")["plans"]
        held = {
            bytes.fromhex(each["proposal_digest"]): bytes.fromhex(each["permit_digest"]) for each in plans
        }
        for proposal in self.traffic.proposals:
            if proposal.revoked_at:
                assert proposal.digest not in held, "a revoked plan is back"
            elif proposal.accepted and not proposal.is_being_revoked and proposal.end_ms > wall_ms() + 1000:
                rank = proposal.permits.index
                assert proposal.digest in held, "an accepted plan is gone"
                assert rank(held[proposal.digest]) >= max(map(rank, proposal.accepted)), "a renewal is gone"
                self.counts["plans found held after a start"] += 1

    def check_the_switches(self):
        sequences, commands = self.traffic.sequences, list(self.commands)
        ends = [*(each.first_command for each in sequences[1:]), len(commands)]
        for sequence, end in zip(sequences, ends, strict=True):
            given = commands[sequence.first_command : end]
            assert given == sequence.steps[: len(given)], "a step was repeated, or ran out of turn"

    def wind_up(self):
        """Ends every plan, and collects all that waits."""
        self.start()
        self.collector.acknowledges = lambda _arrival: True
        for proposal in self.traffic.proposals:
            if not proposal.is_being_revoked and proposal.end_ms > wall_ms():
                self.traffic.revoke(proposal)
        self.collector.until(lambda: self.traffic.repeat() or self.traffic.is_answered, "every answer")
        store = self.daemon.state_dir / "store.db"
        self.collector.until(lambda: not evidence.query(store, "SELECT * FROM held"), "the last report")
        admin.ask(self.daemon.state_dir, "flush", timeout_s=PATIENCE_S)  # so that the status counts it
        self.collector.drain()
        self.kill()


def test_nothing_accepted_is_lost_and_no_step_is_repeated(mosquitto, tmp_path, random, is_long, pytestconfig):
    count = pytestconfig.getoption("--kills") if is_long else 3
    site, moments = spur_site(), list(islice(cycle(MOMENTS), count))
    plant = Plant({"battery": Battery(capacity_kwh=10_000)}, feeder=Feeder(site["network"], site["devices"]))
    with open_rig(tmp_path, site, plant) as rig:
        rig.broker.start()
        with closing(Collector(rig)) as collector:
            campaign = Campaign(rig, collector, random)
            for moment in moments:
                campaign.live_until(moment)
                campaign.kill()
                campaign.check_the_disk()
                campaign.check_the_switches()
            campaign.wind_up()
            campaign.check_the_disk()
            campaign.check_the_switches()

    lines, traffic, archive = campaign.lines, campaign.traffic, collector.archive
    admitted = {bytes.fromhex(each["proposal_digest"]) for each in evidence.of_kind(lines, "admission")}
    reports = Counter(report["proposal_digest"] for report in archive.records["report"].values())
    print(
        f"\nkills: {dict(Counter(moments))}; {dict(campaign.counts + traffic.counts)}",
        f"{len(traffic.sequences)} sequences, {len(campaign.commands)} commands; {len(lines)} records;",
        f"{len(admitted)} proposals, {reports.total()} reports; repeats: {dict(archive.repeats)}",
    )
    assert reports == dict.fromkeys(admitted, 1)
    assert sorted(archive.records["journal"]) == list(range(1, len(archive.records["journal"]) + 1))
    assert "Traceback" not in rig.daemon.log_path.read_text()
