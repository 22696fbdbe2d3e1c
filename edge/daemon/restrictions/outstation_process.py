"""The IEC 104 outstation process. It judges no command, and ends when the control process does."""

import logging
import os
import queue
import signal
import socket
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from ipaddress import ip_address, ip_network
from itertools import count
from typing import Any

import c104

from edge.daemon import frames
from edge.daemon.as_child import begin_as_child
from edge.daemon.restrictions.points import Coded, Flag, Measured, Setpoint, Settings, Switch
from edge.protocol.codec import pack

_MAX_CONNECTIONS = 8
_ANSWER_PATIENCE_S = 10.0  # within the 15 s that a centre usually waits
_STALE_S = 3.0
_LARGEST_F32 = 3.4e38
_MONITORED = {Measured: c104.Type.M_ME_NC_1, Coded: c104.Type.M_ME_NB_1, Flag: c104.Type.M_SP_NA_1}
_COMMANDS = {Setpoint: c104.Type.C_SE_NC_1, Switch: c104.Type.C_SC_NA_1}
_GOOD, _INVALID = c104.Quality(), c104.Quality.Invalid
_STALE = c104.Quality.Invalid | c104.Quality.NonTopical  # type: ignore[operator]


@contextmanager
def _ending_on_error() -> Iterator[None]:
    """c104 drops a callback that raises, and from then on confirms every command and admits everyone."""
    try:
        yield
    except ConnectionError:
        os._exit(0)  # the control process has gone
    except Exception:
        logging.exception("The outstation failed")
        os._exit(1)


class _Outstation:
    """c104 calls back on threads of its own, and insists on the names and annotations of the parameters."""

    def __init__(self, settings: Settings, channel: socket.socket) -> None:
        self._settings, self._channel = settings, channel
        self._networks = [ip_network(network) for network in settings.allow_from]
        self._sending, self._commanding = threading.Lock(), threading.Lock()
        self._serials = count()
        self._answers: queue.SimpleQueue[tuple[int, bool]] = queue.SimpleQueue()
        self._shown: dict[int, tuple[float, c104.Quality]] = {}

        self._server = c104.Server(settings.host, settings.port, max_connections=_MAX_CONNECTIONS)
        self._server.on_connect(self._admit)
        self._server.on_clock_sync(self._refuse_time)
        station = self._server.add_station(settings.common_address)
        assert station is not None
        self._points: dict[int, c104.Point] = {
            address: point
            for addresses, kind in _MONITORED.items()
            for address in addresses
            if (point := station.add_point(address, kind))
        }
        modes = c104.CommandMode
        mode = modes.SELECT_AND_EXECUTE if settings.select_before_operate else modes.DIRECT
        for addresses, kind in _COMMANDS.items():
            for address in addresses:
                command = station.add_point(address, kind, command_mode=mode)
                assert command is not None
                command.on_receive(self._relay)

    def serve(self, inbox: queue.SimpleQueue[Any]) -> None:
        """It listens only once it has the first values, so that no point is ever shown unset."""
        while True:
            try:
                frame = inbox.get(timeout=_STALE_S)
            except queue.Empty:
                self._show((address, value, _STALE) for address, (value, _) in list(self._shown.items()))
                continue
            match frame:
                case ["values", values]:
                    self._show(
                        (address, value, _GOOD) if abs(value) < _LARGEST_F32 else (address, 0, _INVALID)
                        for address, value in values
                    )
                    self._listen()
                    self._tell("alive", self._server.active_connection_count)
                case ["answer", serial, is_confirmed]:
                    self._answers.put((serial, is_confirmed))

    def _listen(self) -> None:
        if self._server.is_running:
            return
        address = self._settings.host, self._settings.port
        try:
            socket.create_server(address).close()  # c104 would not say what is wrong
        except OSError as error:
            why = os.strerror(error.errno or 0).lower()
            self._tell("failed", f"it cannot listen on {address[0]}:{address[1]} ({why})")
            signal.pause()  # to end now would break the channel, perhaps before that has been read
        self._server.start()

    def _show(self, values: Iterable[tuple[int, float, c104.Quality]]) -> None:
        changed = defaultdict(list)
        for address, value, quality in values:
            if self._shown.get(address) != (value, quality):
                self._shown[address], point = (value, quality), self._points[address]
                point.info = _information(point.type, value, quality)
                changed[point.type].append(point)
        for points in changed.values():
            self._server.transmit_batch(c104.Batch(c104.Cot.SPONTANEOUS, points))

    def _tell(self, *frame: object) -> None:
        with self._sending:
            self._channel.sendall(pack(frame))

    def _admit(self, server: c104.Server, ip: str) -> bool:
        with _ending_on_error():
            if not (is_allowed := any(ip_address(ip) in network for network in self._networks)):
                self._tell("refused", f"A connection from {ip}, which is not in dispatch.allow_from.")
            return is_allowed

    def _refuse_time(self, server: c104.Server, ip: str, date_time: datetime) -> c104.ResponseState:
        """Permits are judged by the clock, so nothing unsigned may set it."""
        return c104.ResponseState.FAILURE

    def _relay(
        self, point: c104.Point, previous_info: c104.Information, message: c104.IncomingMessage
    ) -> c104.ResponseState:
        with _ending_on_error():
            # c104 passes on a command whatever its cause, also one that is called off or only a test.
            if message.cot != c104.Cot.ACTIVATION or message.is_test or message.is_negative:
                self._tell("refused", f"Command {point.io_address}: It is a test, or not an activation.")
            elif self._ask_control(point.io_address, message.info.value):
                return c104.ResponseState.SUCCESS
            return c104.ResponseState.FAILURE

    def _ask_control(self, address: int, value: object) -> bool:
        with self._commanding, suppress(queue.Empty):
            serial = next(self._serials)
            self._tell("command", serial, address, value)
            while True:  # past the answers that came too late
                answered, is_confirmed = self._answers.get(timeout=_ANSWER_PATIENCE_S)
                if answered == serial:
                    return is_confirmed
        return False


def _information(kind: c104.Type, value: float, quality: c104.Quality) -> c104.Information:
    if kind == c104.Type.M_SP_NA_1:
        return c104.SingleInfo(bool(value), quality)
    if kind == c104.Type.M_ME_NB_1:
        return c104.ScaledInfo(c104.Int16(int(value)), quality)
    return c104.ShortInfo(value, quality)


def _receive(channel: socket.socket, inbox: queue.SimpleQueue[Any]) -> None:
    with _ending_on_error():
        for frame in frames.received_on(channel):
            inbox.put(frame)
    os._exit(0)  # at once, so that the next daemon finds the port free


def main() -> None:
    begin_as_child()
    channel = socket.socket(fileno=int(sys.argv[1]))
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(channel, inbox), daemon=True).start()
    with _ending_on_error():
        _Outstation(Settings(*inbox.get()), channel).serve(inbox)


if __name__ == "__main__":
    main()
