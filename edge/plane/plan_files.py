"""A plan from a file, as the output of a call that a proposal can cite."""

from datetime import date
from pathlib import Path
from typing import Any

from edge.dry_run.plan_file import read_plan
from edge.plane.chain.lineage import payload_from
from edge.plane.table import read_table
from edge.protocol.codec import digest
from edge.protocol.messages import GRID, Payload
from edge.protocol.refusals import Refusal
from edge.site.reading import BadFile
from edge.site.site import Site

TOOL, VERSION = "read_plan", "1"


def read_payload(path: Path, site: Site, options: dict[str, Any]) -> tuple[Payload, dict[str, object]]:
    """Also returns how it was read. `options` are `read_table`'s. Raises BadFile."""
    if path.suffix.lower() == ".json":
        try:
            payload, options = read_plan(path, site).plan.proposal.payload, {}
        except Refusal as refusal:
            raise BadFile(f"{path}: {refusal.detail}") from refusal
    else:
        table = read_table(path, [*site.controlled, *([GRID] if site.grid else [])], **options)
        series = [
            {"target": target, "quantity": quantity, "values": values}
            for target, quantities in table.values.items()
            for quantity, values in quantities.items()
        ]
        payload = payload_from({"start_ms": table.start_ms, "step_ms": table.step_ms, "series": series})
    given = {name: str(each) if isinstance(each, date) else each for name, each in options.items() if each}
    return payload, {"file": path.name, "sha256": digest(path.read_bytes()).hex(), **given}
