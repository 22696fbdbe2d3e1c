"""Whether a restart would help. It would not bring back a broker or a device, so those do not count."""

from edge.console.snapshots import Snapshot

NO_ANSWER = "control does not answer"
_MISSED_CYCLES = 3
_LEAST_PATIENCE_S = 2.0


def ailment(snapshot: Snapshot | None) -> str | None:
    if snapshot is None:
        return NO_ANSWER
    if (age_s := snapshot["cycle_age_s"]) > max(_MISSED_CYCLES * snapshot["cycle_s"], _LEAST_PATIENCE_S):
        return f"control has run no cycle for {age_s:.0f} s"
    return None
