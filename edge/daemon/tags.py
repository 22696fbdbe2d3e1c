"""Tag-out in a running daemon. A tag holds at once, whatever the disk does; lifting one waits for it."""

import asyncio
from collections.abc import Mapping

from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.daemon.tag_targets import cannot_tag, cannot_untag
from edge.site.site import Site
from edge.store import latches
from edge.store.database import StoreError
from edge.store.latches import Tag


class Tags:
    def __init__(self, site: Site, recorder: Recorder, clock: Clock) -> None:
        self.hung = latches.load_tags(site.state_dir)
        self._site, self._recorder, self._clock = site, recorder, clock
        self._saving = asyncio.Lock()

    async def hang(self, device: str, reason: str) -> Mapping[str, object]:
        if complaint := cannot_tag(device, self._site):
            return {"bad_input": complaint}
        replaced = self.hung.get(device)
        tag = self.hung[device] = Tag(reason, self._clock.stamp_ms())
        async with self._saving:
            self.hung[device] = tag  # again, as an untag ahead in the queue may have undone it
            problem = await self._save(device, tag)
        self._recorder.record("tag", device=device, reason=reason, saved=problem is None)
        reply = {"replaced": replaced._asdict() if replaced else None}
        return reply | {"error": f"Tagged, but only until the next start. {problem}"} if problem else reply

    async def lift(self, device: str) -> Mapping[str, object]:
        async with self._saving:
            if complaint := cannot_untag(device, self.hung):
                return {"bad_input": complaint}
            lifted = self.hung[device]
            if not (problem := await self._save(device, None)):
                del self.hung[device]
        self._recorder.record("untag", device=device, saved=problem is None)
        return {"error": f"Still tagged. {problem}"} if problem else {"lifted": lifted._asdict()}

    async def _save(self, device: str, tag: Tag | None) -> str | None:
        try:
            await asyncio.to_thread(latches.latch_tag, self._site.state_dir, device, tag)
        except StoreError as error:
            return str(error)
        return None
