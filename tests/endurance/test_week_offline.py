"""A week with no link, in virtual time. Then the real daemon takes over the folder, and drains it."""

import asyncio
from bisect import bisect_left
from collections import Counter
from contextlib import closing, contextmanager
from itertools import pairwise

import pytest
from pytest import approx

from hil.plant import Battery, Plant
from hil.rig import open_rig
from tests.endurance import evidence
from tests.endurance.collector import STREAMS, Collector
from tests.endurance.offline import Offline, settle
from tests.wire.depot import EVERYONE, SITE, trust
from tests.wire.messages import HOUR_MS, After, Draft, series

pytestmark = pytest.mark.lasts(30)

WEEK_HOURS = 7 * 24
_QUARTER_MS = HOUR_MS // 4
_PLAN_HOURS = 6


@contextmanager
def open_site(folder, batteries, **settings):
    names = ["battery", *(f"spare {number}" for number in range(1, batteries))]
    devices = {"meter": SITE["devices"]["meter"]} | dict.fromkeys(names, SITE["devices"]["spare"])
    site = SITE | {"devices": devices, "trust": trust(*EVERYONE, max_hold_s=8 * 86_400), **settings}
    site["sync"] = {"send_every_s": 1, "drain_kb_per_s": 2000}
    with open_rig(folder, site, Plant({name: Battery(capacity_kwh=10_000) for name in names})) as rig:
        yield rig


class Outage:
    """Each quarter of an hour, it notes the journal before any of it can go, and the space taken."""

    def __init__(self, rig, hours, cycle_s, random, records_a_quarter=0):
        self.gateway, self.state_dir = Offline(rig.site_path, hours, random), rig.daemon.state_dir
        self.history, self.plans, self.peak_bytes, self.unthinned_at_drops = {}, [], 0, []
        self._cycle_ms, self._random, self._records_a_quarter = 1000 * cycle_s, random, records_a_quarter
        asyncio.run(self._sit_out(hours))
        self.kept = evidence.stored(self.state_dir)
        self.history |= self.kept.journal

    async def _sit_out(self, hours):
        for run in range(2):
            with self.gateway.running() as parts:
                for hour in range(0, hours, _PLAN_HOURS) if run == 0 else ():
                    await parts.holdings.admit(self._plan_for(hour).order())
                for _ in range(4 * hours // 2):
                    self._pass_a_quarter()
                self.queue = parts.forwarder.status()

    def _plan_for(self, hour):
        values = [self._random.randint(-70, 70) for _ in range(4 * _PLAN_HOURS)]
        payload = {"start_ms": self.gateway.start_ms + hour * HOUR_MS, "step_ms": _QUARTER_MS}
        end = After((WEEK_HOURS + 1) * HOUR_MS)
        changes = {"proposal.payload": payload | {"series": [series("battery", values)]}}
        changes |= {"grant.validity.to_ms": end, "permit.hold_until_ms": end}
        self.plans.append(Draft(self.gateway.start_ms).changed(changes))
        return self.plans[-1]

    def _pass_a_quarter(self):
        gateway, store = self.gateway, self.state_dir / "store.db"
        for _ in range(_QUARTER_MS // self._cycle_ms):
            gateway.cycle(self._cycle_ms)
        gateway.pile_up(self._records_a_quarter)
        settle(gateway.parts.disk.writer)
        news = "SELECT seq, CAST(record AS BLOB) FROM journal WHERE seq > ?"
        self.history |= (lines := dict(evidence.query(store, news, len(self.history))))
        self.peak_bytes = max(self.peak_bytes, store_bytes(self.state_dir))
        if evidence.of_kind(lines, "trimmed"):
            unthinned = "SELECT count(*) FROM telemetry WHERE thinned_to_ms = 0"
            self.unthinned_at_drops += evidence.query(store, unthinned)[0]

    def check_figures(self, intervals):
        """Against the readings themselves. Returns the meter's energy out and in."""
        readings = self.gateway.readings
        # A run's first reading stands for no time, and opens an interval in place of closing one.
        moments = [at_ms - 0.5 if elapsed_ms else at_ms for at_ms, elapsed_ms, _ in readings]
        totals_kwh = Counter()
        for record in intervals:
            within = readings[bisect_left(moments, record["from_ms"]) : bisect_left(moments, record["to_ms"])]
            rounding_kwh = 1e-6 * (record["seq"] - record["first_seq"] + 1)
            assert record["devices"].keys() == within[0][2].keys()
            for name, figures in record["devices"].items():
                powers_kw = [shown_kw[name] for _, _, shown_kw in within]
                kwh = [shown_kw[name] * elapsed_ms / HOUR_MS for _, elapsed_ms, shown_kw in within]
                expected = sum(each for each in kwh if each > 0), -sum(each for each in kwh if each < 0)
                assert (figures["export_kwh"], figures["import_kwh"]) == approx(expected, abs=rounding_kwh)
                span_s = (record["to_ms"] - record["from_ms"]) / 1000
                mean_kw = 3600 * sum(kwh) / span_s
                assert figures["p_kw"] == approx([mean_kw, min(powers_kw), max(powers_kw), span_s], abs=2e-3)
            totals_kwh.update({key: record["devices"]["meter"][key] for key in ("export_kwh", "import_kwh")})
        return {key: round(kwh, 3) for key, kwh in totals_kwh.items()}


def store_bytes(state_dir):
    return sum(path.stat().st_size for path in state_dir.glob("store.db*"))


def reconnect(rig, random, mishaps):
    """Each mishap comes with a batch that is never acknowledged. Returns the archive and the status."""
    rig.broker.start()
    with closing(Collector(rig)) as collector:
        rig.daemon.start()
        for mishap in mishaps:
            enough = len(collector.batches) + random.randint(2, 12 if len(mishaps) > 3 else 3)
            collector.acknowledges = lambda _arrival, enough=enough: len(collector.batches) < enough
            collector.until(lambda enough=enough: len(collector.batches) >= enough, "some batches")
            assert any(queue["waiting"] for queue in rig.daemon.status()["queue"].values())
            program = getattr(rig, mishap)
            program.kill()
            program.start()
        collector.acknowledges = lambda _arrival: random.random() < 0.95
        status = collector.drain()
        rig.daemon.kill()
    assert "Traceback" not in rig.daemon.log_path.read_text()
    return collector.archive, status


def of_the_outage(archive, outage):
    """The intervals, which must follow each other without a gap, up to its end."""
    records = sorted(archive.records["telemetry"].items())
    intervals = [record for _, record in records if record["to_ms"] <= outage.gateway.now_ms]
    for before, after in pairwise(intervals):
        assert (after["first_seq"], after["from_ms"]) == (before["seq"] + 1, before["to_ms"])
    assert intervals[-1]["to_ms"] == outage.gateway.now_ms
    return intervals


def test_the_plane_ends_with_every_record_once(mosquitto, tmp_path, random, is_long):
    hours, cycle_s = (WEEK_HOURS, 5) if is_long else (24, 30)
    mishaps = ("broker", "broker", "daemon") * 3 if is_long else ("broker", "daemon")
    with open_site(tmp_path, batteries=2) as rig:
        outage = Outage(rig, hours, cycle_s, random, records_a_quarter=20)
        archive, status = reconnect(rig, random, mishaps)

    at_the_end = evidence.stored(outage.state_dir)
    for name in STREAMS:
        assert getattr(outage.kept, name).items() <= archive.records[name].items()
        assert list(range(1, len(archive.records[name]) + 1)) == sorted(archive.records[name])
        assert status["queue"][name] == {"waiting": 0, "dropped": 0, "thinned": 0}
    assert archive.records["journal"].items() <= at_the_end.journal.items()
    assert archive.records["telemetry"].items() <= at_the_end.telemetry.items()
    assert archive.repeats.total()

    intervals = of_the_outage(archive, outage)
    assert (len(intervals), intervals[0]["from_ms"]) == (60 * hours, outage.gateway.start_ms)
    reports = [(each["proposal_digest"], each["outcome"]) for each in archive.records["report"].values()]
    assert reports == [(plan.digest, "COMPLETED") for plan in outage.plans]
    print(
        f"\n{hours} h, {len(outage.gateway.readings)} cycles, store of {outage.peak_bytes} bytes;",
        f"kills: {dict(Counter(mishaps))}; kept: { {name: len(archive.records[name]) for name in STREAMS} };",
        f"repeats: {dict(archive.repeats)}; meter: {outage.check_figures(intervals)}",
    )


def told_as_dropped(history):
    """Of each stream, the numbers that the journal's own records say were given up unsent."""
    told = {name: [] for name in STREAMS}
    for record in evidence.of_kind(history, "trimmed", "dropped"):
        count, last = record.get("count", record.get("dropped")), record["through_seq"]
        told[record.get("stream", "journal")] += range(last - count + 1, last + 1)
    return told


def test_a_small_store_gives_up_the_least_first_and_says_what(
    mosquitto, tmp_path, random, is_long, batteries
):
    hours, cycle_s, records_a_quarter = (WEEK_HOURS, 15, 20) if is_long else (12, 60, 200)
    mishaps = ("broker", "daemon", "broker") if is_long else ()
    with open_site(tmp_path, batteries, store={"max_mb": 4}) as rig:
        outage = Outage(rig, hours, cycle_s, random, records_a_quarter)
        archive, status = reconnect(rig, random, mishaps)

    offline = told_as_dropped(outage.history)
    assert {name: len(offline[name]) for name in STREAMS} == {
        name: queue["dropped"] for name, queue in outage.queue.items()
    }
    assert evidence.of_kind(outage.history, "thinned", "trimmed")[0]["kind"] == "thinned"
    # What may have been sent, and the last hour and a quarter, each with a quarter's slack.
    assert outage.unthinned_at_drops
    assert max(outage.unthinned_at_drops) <= 60 + 75 + 15

    history = outage.history | archive.records["journal"]
    assert sorted(history) == list(range(1, len(history) + 1))
    told = told_as_dropped(history)
    arrived = {name: archive.covered if name == "telemetry" else archive.records[name] for name in STREAMS}
    for name in STREAMS:
        missing = set(range(1, max(arrived[name]) + 1)) - arrived[name].keys()
        # Once the link is back, a batch can be given up while its acknowledgement is on the way.
        assert set(offline[name]) <= missing <= set(told[name])
        assert len(set(told[name])) == len(told[name]) == status["queue"][name]["dropped"]
    for record in evidence.of_kind(history, "trimmed"):
        assert (
            archive.hashes.get(record["through_seq"], bytes.fromhex(record["hash"])).hex() == record["hash"]
        )
    assert outage.kept.journal.items() - archive.records["journal"].items() <= {
        (seq, history[seq]) for seq in told["journal"]
    }

    intervals = of_the_outage(archive, outage)
    thinned = sum(record["count"] for record in evidence.of_kind(history, "thinned"))
    merged_away = sum(record["seq"] - record["first_seq"] for record in archive.records["telemetry"].values())
    assert (
        merged_away
        <= thinned
        == status["queue"]["telemetry"]["thinned"]
        <= merged_away + len(told["telemetry"])
    )
    peak_bytes = max(outage.peak_bytes, store_bytes(outage.state_dir))
    print(
        f"\n{hours} h, {batteries} batteries, store of {peak_bytes} bytes at most; {status['queue']};",
        f"{len(history)} records made; {len(intervals)} intervals; meter: {outage.check_figures(intervals)}",
    )
    assert peak_bytes <= outage.gateway.site.store.database_bytes
