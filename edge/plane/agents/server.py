"""The tools over MCP on standard input and output. This is the only module that knows the SDK."""

import asyncio
import re
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from edge.plane.agents.reception import Reply, admit, answer
from edge.plane.agents.tool import CONVENTIONS, Tool
from edge.plane.agents.tools import TOOLS
from edge.plane.agents.trimming import as_text
from edge.plane.errors import Unknown
from edge.plane.orders import or_now
from edge.plane.settings import LiveSettings, is_name
from edge.plane.storage.books import Books
from edge.site.reading import suggestion

_TRACE_KEY = "vpp-edge/trace_id"
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")
_INSTRUCTIONS = (
    "These tools reach real electrical equipment, through checks that you cannot change. Look with "
    "site_status and room_to_move, try a plan with dry_run_plan, then give its call_id to propose_plan. "
    "A plan runs only once a person has approved it, or inside an envelope that people granted earlier. "
    f"No tool approves anything. Every call is recorded, and counts against a budget. {CONVENTIONS}"
)


def serve(plane_path: Path, agent: str) -> None:
    """Until the client closes standard input. Raises Unknown for an agent that is no originator."""
    settings = LiveSettings(plane_path)
    if agent not in (known := settings.current().originators):
        mend = suggestion(agent, known)
        raise Unknown(f"{agent!r} is not among the plane's originators; {mend}.")
    books = Books(settings, lambda: or_now(None))
    # Simulations wait their turn on a thread of their own, so that they hold up no other call.
    with closing(books.database), ThreadPoolExecutor(1, "simulation") as simulations:
        asyncio.run(_Connection(books, agent, simulations).run())


class _Connection:
    def __init__(self, books: Books, agent: str, simulations: Executor) -> None:
        self._books, self._agent, self._simulations = books, agent, simulations
        self._trace_id = uuid4().hex

    async def run(self) -> None:
        server = Server(
            "vpp-edge",
            version=version("vpp-edge"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.middleware.append(self._record_malformed)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(tool) for tool in TOOLS.values()])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        reply = await self._reply(context.meta, params.name, params.arguments or {})
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, reply.content["message"], reply.content)
        text = types.TextContent(type="text", text=as_text(reply.content))
        if reply.is_error:  # with nothing structured, which a client might hold to the output schema
            return types.CallToolResult(content=[text], is_error=True)
        return types.CallToolResult(content=[text], structured_content=reply.content)

    async def _record_malformed(self, ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        """The SDK turns these away before they reach `_call_tool`."""
        try:
            return await call_next(ctx)
        except ValidationError:
            if ctx.method == "tools/call":
                await self._reply(ctx.meta, None, ctx.params)
            raise

    async def _reply(self, meta: Mapping[str, Any] | None, name: str | None, arguments: object) -> Reply:
        trace_id = _clients_trace_id(meta or {}) or self._trace_id
        # A call that is cancelled at once is still recorded.
        admitted = await asyncio.shield(
            asyncio.to_thread(admit, self._books, self._agent, trace_id, name, arguments)
        )
        if isinstance(admitted, Reply):
            return admitted
        executor = self._simulations if name in TOOLS and TOOLS[name].simulates else None
        return await asyncio.get_running_loop().run_in_executor(executor, answer, admitted)


def _clients_trace_id(meta: Mapping[str, Any]) -> str | None:
    """One that is not usable is passed over, as W3C Trace Context asks."""
    if isinstance(own := meta.get(_TRACE_KEY), str) and is_name(own):
        return own
    parent = _TRACEPARENT.match(str(meta.get("traceparent")))
    return parent[1] if parent else None


def _described(tool: Tool[Any]) -> types.Tool:
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=not tool.writes,
            # Inside an envelope a proposal moves equipment, and takes over from other plans.
            destructive_hint=tool.writes,
            idempotent_hint=True,
            open_world_hint=False,
        ),
    )
