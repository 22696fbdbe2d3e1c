"""The `[realtime]` table: what the control cycle asks of Linux."""

from typing import Annotated

from pydantic import Field

from edge.site.section import Section


class Realtime(Section):
    cpus: Annotated[list[Annotated[int, Field(ge=0, lt=1024)]], Field(min_length=1)] | None = None
    priority: Annotated[int, Field(ge=1, le=99)] | None = None
    lock_memory: bool = False
