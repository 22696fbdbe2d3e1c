"""The keys at hand, and the short orders that they sign. Only keys that the site file trusts are of use."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from edge import plane
from edge.site.reading import BadFile, listed
from edge.site.site import Site

_AGENT = "edge commission"


class SignedMove(NamedTuple):
    order: bytes
    revocation: bytes


@dataclass(frozen=True)
class Signers:
    site: Site
    approvers: list[plane.Key]
    permitter: plane.Key

    @classmethod
    def found_in(cls, folders: Sequence[Path], site: Site) -> Self:
        """Raises BadFile."""
        keys = [plane.Key.load(path) for folder in folders for path in _key_files(folder)]
        at_hand = {key.public_hex: key for key in keys}

        def with_role(role: str, needed: int) -> list[plane.Key]:
            trusted = [each for each in site.trust.keys if each.role == role]
            found = {each.id: key for each in trusted if (key := at_hand.get(each.public_key.hex()))}
            if len(found) < needed:
                lack = f"has {len(found)} of the {needed} {role} keys that the test's orders need"
                mend = "give --keys DIR, with *.key files whose public halves are in the site file's [trust]"
                raise BadFile(f"{listed(list(map(str, folders)))}: {lack}; {mend}.")
            return list(found.values())[:needed]

        return cls(site, with_role("approver", site.trust.approvals_needed), with_role("permit", 1)[0])

    def sign(self, name: str, p_kw: float, run_s: float, now_ms: int) -> SignedMove:
        """It allows one device nothing beyond `p_kw`, as seen from its safe value, and has no hold."""
        site, run_s = self.site, min(run_s, self.site.trust.max_permit_s)
        proposal = plane.propose(
            site.id, {name: {"p_kw": [p_kw]}}, agent=_AGENT, step_s=run_s, timescale="REALTIME", now_ms=now_ms
        )
        low_kw, high_kw = sorted((p_kw, site.devices[name].safe_kw))
        limits = {name: plane.Limit(min_kw=low_kw, max_kw=high_kw)}
        grant = plane.approve(proposal, limits, *self.approvers, valid_s=run_s, now_ms=now_ms)
        return SignedMove(
            plane.permit(proposal, grant, self.permitter, run_s=run_s, now_ms=now_ms),
            plane.revoke(site.id, self.permitter, reason="The test move is over.", proposal=proposal),
        )


def _key_files(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.suffix == ".key")
    except FileNotFoundError:
        return []
    except OSError as error:
        raise BadFile(f"{folder}: cannot be read ({error.strerror}); give a folder of key files.") from None
