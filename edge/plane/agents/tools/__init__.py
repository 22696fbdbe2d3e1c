"""All that an agent can do. None of it holds a key, or touches an approval, an envelope or evidence."""

from typing import Any

from edge.plane.agents.tool import Tool
from edge.plane.agents.tools import dry_run, explain, history, propose, room, status

TOOLS: dict[str, Tool[Any]] = {
    tool.name: tool
    for tool in (status.TOOL, history.TOOL, room.TOOL, explain.TOOL, dry_run.TOOL, propose.TOOL)
}
