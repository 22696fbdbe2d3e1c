"""The broker and the network, which lose, delay, repeat and retain; and the gateway's end of them."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from edge.authority.keyring import Keyring
from edge.daemon.supervisor import Desk, Supervisor
from edge.protocol.refusals import Refusal
from edge.site.site import Site
from edge.uplink.screen import Screen, Sort
from hil.simulation.life import Life
from hil.simulation.messages import Message, digest
from hil.simulation.oracle.oracle import Oracle
from hil.simulation.world import World

_LATENCY_S = 0.02


class Weather(NamedTuple):
    """Messages that are delayed by different times change places."""

    lost_share: float = 0.0
    repeated_share: float = 0.0
    longest_delay_s: float = 0.0


class Link:
    def __init__(self, world: World, oracle: Oracle) -> None:
        self.weather = Weather()
        self.retains = False
        self.hoard: deque[Message] = deque(maxlen=200)  # what a broker could play again
        self.to_plane: Callable[[str, bytes], None] = lambda _name, _payload: None
        self.world, self.oracle, self._dice = world, oracle, world.dice("link")
        self._is_cut = False
        self._uplink: VirtualUplink | None = None
        self._retained: dict[str, Message] = {}

    @property
    def is_open(self) -> bool:
        return self._uplink is not None and not self._is_cut

    def cut(self, is_cut: bool) -> None:
        self._is_cut = is_cut
        self.attach(self._uplink)

    def attach(self, uplink: "VirtualUplink | None") -> None:
        self._uplink = uplink
        if uplink:
            uplink.connections += self.is_open and not uplink.connected
            uplink.connected = self.is_open
            for message in self._retained.values():
                self._carry(self._arrive, message)

    def send_down(self, message: Message) -> None:
        if message.meaning or self._dice.random() < 0.1:
            self.hoard.append(message)
        if self.retains:
            self._retained[message.name] = message
        self._carry(self._arrive, message)

    def send_up(self, name: str, payload: bytes) -> None:
        self.world.trace.update(payload)
        if name != "status":  # the plane here has no use for it
            self.oracle.hear(name, payload)
            self._carry(self.to_plane, name, payload)

    def _carry(self, arrive: Callable[..., None], *message: object) -> None:
        dice, weather = self._dice, self.weather
        if self.is_open and dice.random() >= weather.lost_share:
            for _ in range(1 + (dice.random() < weather.repeated_share)):
                self.world.loop.call_later(
                    _LATENCY_S + weather.longest_delay_s * dice.random() ** 3, arrive, *message
                )

    def _arrive(self, message: Message) -> None:
        if self._uplink and not self._is_cut:
            self._uplink.take(message)


class VirtualUplink(Supervisor):
    """The uplink's real screen, with no process around it."""

    def __init__(self, site: Site, keyring: Keyring, life: Life, link: Link) -> None:
        super().__init__(site, keyring)
        self._life, self._link, self._screen = life, link, Screen(keyring)
        self._orders: asyncio.Queue[tuple[bytes, bool]] = asyncio.Queue()
        self._upkeep: asyncio.Queue[tuple[str, bytes, bool]] = asyncio.Queue()

    def trust(self, keyring: Keyring) -> None:
        self._screen.keyring = keyring

    def publish(self, name: str, payload: bytes, answered: bytes | None = None) -> None:
        if self._life.survives(name):
            self._link.send_up(name, payload)
            if answered:
                self._screen.note_final_answer(answered)

    async def run(self, desk: Desk, on_restart: Callable[[str], None]) -> None:
        async def pass_on(
            take: Callable[..., Awaitable[None]], next_frame: Callable[[], Awaitable[tuple[object, ...]]]
        ) -> None:
            while True:
                await take(*await next_frame())

        self._desk = desk
        if not self._life.is_over:
            self._link.attach(self)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pass_on(desk.take_order, self._orders.get))
            tasks.create_task(pass_on(desk.take_upkeep, self._upkeep.get))

    def take(self, message: Message) -> None:
        name, payload, now_s = message.name, message.payload, self._link.world.loop.now_s
        if not self._life.survives(name):
            return
        self._link.oracle.see_delivered(message)
        goes_ahead = self._screen.may_go_ahead(name, payload, now_s)
        sort = self._screen.sort(name, payload, now_s)
        if goes_ahead or (name == "revocation" and isinstance(sort, Sort)):
            self._desk.take_revocation(payload, goes_ahead or sort is not Sort.NEW)
        elif isinstance(sort, Refusal):
            self._desk.take_screened(digest(payload), sort)
        elif sort and name == "order":
            self._orders.put_nowait((payload, sort is not Sort.NEW))
        elif sort:
            self._upkeep.put_nowait((name, payload, sort is not Sort.NEW))
