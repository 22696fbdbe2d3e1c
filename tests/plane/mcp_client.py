"""The SDK's own client, on `edge plane mcp` in a process of its own, for tests that do not await."""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from hil.processes import EDGE

_INVERTER = {"ramp_kw_per_s": 400, "settle_s": 0.1, "safe_curve": [[0, 1.0], [0.2, 0.0]]}
BATTERY = {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 200, **_INVERTER}
DEPOT = {
    "id": "depot",
    "cycle_s": 0.05,
    "sync": {"interval_s": 1, "send_every_s": 1},
    "grid": {"meter": "meter", "max_export_kw": 60, "max_import_kw": 200},
    "devices": {"meter": {"kind": "meter", "settle_s": 0.1}, "battery": BATTERY},
}


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, meta=None, **arguments):
        """Returns the future of the SDK's result. The client holds that to the tool's output schema."""
        return self.portal.start_task_soon(partial(self.client.call_tool, tool, arguments, meta=meta))

    def call(self, tool, **arguments):
        result = self.start(tool, **arguments).result()
        assert not result.is_error, result.content
        assert said_in(result) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.start(tool, **arguments).result()
        assert result.is_error, result.content
        return said_in(result)

    def propose(self, plan, site="depot"):
        """Returns the dry run, and the proposal that cites it."""
        tried = self.call("dry_run_plan", site=site, plan=plan)
        return tried, self.call("propose_plan", site=site, call_id=tried["cite"])["proposal"]


def said_in(result):
    return json.loads(result.content[0].text)


@contextmanager
def connected(folder, agent, **options):
    arguments = [*EDGE[1:], "plane", "mcp", "--as", agent, "--plane", str(folder)]
    command = StdioServerParameters(command=EDGE[0], args=arguments, env=dict(os.environ))
    client = Client(command, read_timeout_seconds=180, **options)  # the first simulation may have to compile
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Agent(portal, client)


def plan_of(*values_kw, in_s=3600, step_s=900, target="battery"):
    start = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=in_s)
    series = [{"target": target, "values": list(values_kw)}]
    return {"start": start.isoformat(), "step_s": step_s, "series": series}
