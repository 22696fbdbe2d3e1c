"""What root keys have said: the set of keys, the safe curves, and resets of the clock.

Invariants:
- The key set is the site file's, unless an update with a higher version is held.
- A new key set has the threshold of the roots before it, and that of its own.
- Any other update is in force only while the present roots that signed it make up their threshold. So
  removing a stolen root also frees the version numbers that it used up.
- No update is taken that predates the key set, as a freed version would let old ones come back.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

from edge.authority.keyring import Keyring, Verified
from edge.protocol.codec import decode, digest
from edge.protocol.messages import Signed
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import ROOT_UPDATES, Curves, Keys, RootUpdate
from edge.site.device import MAX_CURVE_POINTS, check_curve
from edge.site.section import Contradiction
from edge.site.site import Site

_LONGEST_CURVE_S = 3600  # a stop must come to an end

U = TypeVar("U", bound=RootUpdate)


class Roots:
    def __init__(self, site: Site, held: Mapping[str, bytes]) -> None:
        """`held` has the last update of each kind, by name, as it arrived."""
        self._site, self._held = site, dict(held)
        self._derive()

    def in_force(self, shape: type[U]) -> U | None:
        body = self._in_force.get(shape.NAME, (None, b""))[0]
        return body if isinstance(body, shape) else None

    def version(self, shape: type[RootUpdate]) -> int:
        if update := self.in_force(shape):
            return update.version
        return self._site.trust.version if shape is Keys else 0

    def judge(self, shape: type[U], payload: bytes) -> Verified[U] | None:
        """Changes nothing. Raises a Refusal, or returns None for a repeat of the update in force."""
        update = self.keyring.verify_upkeep(shape, payload)
        if update.digest == self._in_force.get(shape.NAME, (None, b""))[1]:
            return None
        # Signers that are unknown may belong to a key set that has yet to arrive.
        may_pass_later = any(entry.key not in self.keyring for entry in update.signed.sigs)
        _check_threshold(update, self.threshold, "the present", may_pass_later)
        keys = self.in_force(Keys)
        # The site file's keys have no date to go by, so under them no version is ever freed.
        version = self.version(shape) if keys or shape is Keys else self._held_version(shape)
        if update.body.version <= version:
            raise Refusal(Reason.SUPERSEDED, f"The gateway has version {version}; a new one must be higher.")
        if isinstance(update.body, Keys):
            _check_own_roots(update.body, payload)
        elif keys and update.body.issued_at_ms < keys.issued_at_ms:
            raise Refusal(Reason.SUPERSEDED, "It is dated before the key set in force; sign it anew.")
        if isinstance(update.body, Curves):
            _check_curves(update.body, self._site)
        return update

    def apply(self, name: str, payload: bytes) -> None:
        self._held[name] = payload
        self._derive()

    def _held_version(self, shape: type[RootUpdate]) -> int:
        payload = self._held.get(shape.NAME)
        return decode(shape, decode(Signed, payload).body).version if payload else 0

    def _derive(self) -> None:
        site = self._site
        self._in_force: dict[str, tuple[RootUpdate, bytes]] = {}
        self.keyring, self.threshold = Keyring(site.id, site.trust.keys), site.trust.root_threshold
        if payload := self._held.get(Keys.NAME):
            body = decode(Signed, payload).body
            if (keys := decode(Keys, body)).version > site.trust.version:
                self._in_force[Keys.NAME] = keys, digest(body)
                self.keyring, self.threshold = Keyring(site.id, keys.keys), keys.root_threshold
        for name in self._held.keys() & ROOT_UPDATES.keys() - {Keys.NAME}:
            with suppress(Refusal):
                update = self.keyring.verify_upkeep(ROOT_UPDATES[name], self._held[name])
                _check_threshold(update, self.threshold, "the present")
                self._in_force[name] = update.body, update.digest


def _check_threshold(
    update: Verified[RootUpdate], threshold: int, whose: str, may_pass_later: bool = False
) -> None:
    if (count := len(update.signers)) < threshold:
        reason = Reason.UNKNOWN_KEY if may_pass_later else Reason.NOT_APPROVED
        raise Refusal(reason, f"It needs {threshold} of {whose} root keys, and has {count}.")


def _check_own_roots(keys: Keys, payload: bytes) -> None:
    """Or one mistyped key could lock everybody out."""
    try:
        update = Keyring(keys.site, keys.keys).verify_upkeep(Keys, payload)
    except Refusal:
        raise Refusal(Reason.NOT_APPROVED, "None of the root keys that it lists has signed it.") from None
    _check_threshold(update, keys.root_threshold, "its own")


def _check_curves(update: Curves, site: Site) -> None:
    controlled = site.controlled
    for name, curve in update.curves.items():
        if name not in controlled:
            raise Refusal(Reason.UNKNOWN_TARGET, f"Nothing on this site takes a setpoint as {name!r}.")
        if not 0 < len(curve) <= MAX_CURVE_POINTS:
            raise Refusal(Reason.MALFORMED, f"The curve of {name} needs 1 to {MAX_CURVE_POINTS} points.")
        try:
            check_curve(curve)
        except Contradiction as fault:
            raise Refusal(Reason.MALFORMED, f"The curve of {name} {fault}.") from None
        if curve[-1][0] > _LONGEST_CURVE_S:
            raise Refusal(Reason.TOO_LONG, f"The curve of {name} takes over {_LONGEST_CURVE_S} s.")
