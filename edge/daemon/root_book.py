"""Takes up what root keys send. Keys and curves hold at once; a cutoff or the floor falls once on disk."""

from edge.authority.authority import Authority
from edge.authority.keyring import Verified
from edge.authority.revocations import Ban
from edge.authority.roots import Roots
from edge.control.checker import Checker
from edge.control.energy import end_of_day_ms
from edge.daemon.clock import Clock
from edge.daemon.holdings import Holdings
from edge.daemon.latching import Latching, store_failed
from edge.daemon.recorder import DAY_MS, Recorder
from edge.daemon.supervisor import Supervisor
from edge.protocol.codec import encode
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import ROOT_UPDATES, Curves, Keys, RootUpdate, TimeReset
from edge.site.site import Site
from edge.store import trust


class RootBook:
    def __init__(
        self,
        site: Site,
        roots: Roots,
        authority: Authority,
        holdings: Holdings,
        checker: Checker,
        uplink: Supervisor,
        latching: Latching,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self._site, self._roots, self._authority, self._holdings = site, roots, authority, holdings
        self._checker, self._uplink = checker, uplink
        self._latching, self._recorder, self._clock = latching, recorder, clock
        self._own_curves = {name: device.safe_curve for name, device in site.controlled.items()}
        self._curves_version = 0
        self._keys_recorded_s = 0.0
        self._unsaved: dict[type[RootUpdate], tuple[bytes, list[Ban]]] = {}

    def versions(self) -> dict[str, int]:
        return {name: self._roots.version(shape) for name, shape in ROOT_UPDATES.items()}

    def begin(self, takes_curves: bool) -> None:
        self._record_keys()
        if takes_curves:
            self._take_curves()

    def follow(self) -> None:
        """Records the keys again each day, as an auditor needs them and old records are trimmed away."""
        if self._clock.monotonic_s() >= self._keys_recorded_s + DAY_MS / 1000:
            self._record_keys()

    async def take(self, shape: type[RootUpdate], payload: bytes) -> None:
        """Returns once it is on disk and in force. Raises a Refusal. One update at a time."""
        if update := self._roots.judge(shape, payload):
            if shape is TimeReset:
                await self._reset_time(update)
            else:
                self._take_at_once(update)
        if shape in self._unsaved:
            payload, lowering = self._unsaved[shape]
            if problem := await self._latching.write(trust.latch_root_update, shape.NAME, payload, lowering):
                raise store_failed(problem)
            del self._unsaved[shape]
            for ban in lowering:
                self._authority.revocations.add(ban)

    def _take_at_once(self, update: Verified[RootUpdate]) -> None:
        body, payload = update.body, encode(update.signed)
        lowering = self._lowering(body) if isinstance(body, Keys) and body.lower_cutoff else []
        self._roots.apply(body.NAME, payload)
        self._unsaved[type(body)] = payload, lowering
        if isinstance(body, Keys):
            lowered = {"cutoff_ms": lowering[0].subject} if lowering else {}
            self._record_keys(**_evidence(update), **lowered)
            self._holdings.trust(self._roots.keyring)
            self._uplink.trust(self._roots.keyring)
            self._take_curves()  # a root that has been removed may have signed them
        else:
            self._take_curves(**_evidence(update))

    def _lowering(self, keys: Keys) -> list[Ban]:
        """Not below the present either: honest revocations may have come since the update was signed."""
        if (now_ms := self._clock.now_ms()) is None:
            raise Refusal(Reason.CLOCK_UNTRUSTED, "A cutoff can be lowered only under a trusted clock.")
        return self._authority.revocations.lowering(max(keys.issued_at_ms, now_ms))

    async def _reset_time(self, update: Verified[RootUpdate]) -> None:
        reset, payload = update.body, encode(update.signed)
        assert isinstance(reset, TimeReset)
        time = self._clock.after_reset(reset.issued_at_ms, bool(reset.system_clock_is_wrong))
        if problem := await self._latching.write(trust.latch_root_update, TimeReset.NAME, payload, time=time):
            raise store_failed(problem)
        was_ms = self._clock.floor()[0]
        self._roots.apply(TimeReset.NAME, payload)
        self._clock.resume(time)
        fields = {"version": update.body.version, "from_ms": was_ms, "to_ms": time.floor_ms}
        self._recorder.record("time_reset", **fields, **_evidence(update))
        self._holdings.void_permits(time.reset_at_ms)
        self._checker.tables.end_days_by(end_of_day_ms(time.floor_ms))

    def _take_curves(self, **evidence: object) -> None:
        """The site itself takes them, so that they also serve when the daemon cannot go on."""
        update, version = self._roots.in_force(Curves), self._roots.version(Curves)
        if version == self._curves_version:
            return
        self._curves_version, curves = version, update.curves if update else {}
        for name, own in self._own_curves.items():
            self._site.devices[name].safe_curve = [(time_s, share) for time_s, share in curves.get(name, own)]
        self._checker.tables.take_curves(self._site)
        self._recorder.record("curves", version=version, curves=curves, **evidence)

    def _record_keys(self, **evidence: object) -> None:
        roots, self._keys_recorded_s = self._roots, self._clock.monotonic_s()
        listing = {"root_threshold": roots.threshold, "keys": roots.keyring.listing()}
        self._recorder.record("keys", version=roots.version(Keys), **listing, **evidence)


def _evidence(update: Verified[RootUpdate]) -> dict[str, object]:
    return {"signers": sorted(update.signers), "update": encode(update.signed)}
