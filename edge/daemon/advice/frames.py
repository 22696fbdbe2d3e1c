"""What control and the advisors' process say to each other: MessagePack arrays, over one socket pair.

control to advisors   the settings first, then
                      ["tick", now_ms or nil]
                      ["history", half-hours]
                      ["ask", proposal digest, Question]
                      ["model", name, payload, is_repeat, now_ms or nil]
                      ["trust", keys]
advisors to control   ["alive", status]
                      ["answer", proposal digest, Answer]
                      ["receipt", subject, is_repeat, reason or nil, detail or nil, further keys]
                      ["record", kind, fields]
"""

from typing import NamedTuple

TICK_S = 2.0


class Settings(NamedTuple):
    site_id: str
    state_dir: str
    table: dict[str, object]  # [advisors]
    approvals_needed: int
    keys: list[dict[str, object]]
