"""Dispatch centres: the c104 client, and a bare socket for the frames that it would not send."""

import socket
import struct
from contextlib import contextmanager

import c104

from tests.operating.support import wait_for

COMMON_ADDRESS = 17
GRID_KW, GRID_KVAR, VOLTAGE, FREQUENCY, PV_KW, BATTERY_KW, LOAD_KW, SOC = range(1, 9)
EXPORT, IMPORT, OWN_EXPORT, OWN_IMPORT, MODE, STOPPED, OWN_STOP, UNMET = 11, 12, 13, 14, 21, 31, 32, 33
SET_EXPORT, SET_IMPORT, STOP, LIFT_EXPORT, LIFT_IMPORT = 101, 102, 111, 112, 113
_START, _STARTED = bytes.fromhex("680407000000"), bytes.fromhex("68040b000000")
_CONFIRMED, _ENDED, _SELECTS = 7, 10, 0x80


class Centre:
    """It learns the monitored points from what the outstation sends.

    The client misses an answer that comes before it starts to wait, so answers are read from the frames.
    """

    def __init__(self, connection, mode):
        def hear(connection: c104.Connection, data: bytes) -> None:
            if asdu := data[6:]:
                heard.append(asdu)

        heard = self._heard = []
        connection.on_receive_raw(hear)
        self.connection = connection
        self.station = connection.add_station(COMMON_ADDRESS)
        for address in (SET_EXPORT, SET_IMPORT, STOP, LIFT_EXPORT, LIFT_IMPORT):
            kind = c104.Type.C_SE_NC_1 if address < STOP else c104.Type.C_SC_NA_1
            self.station.add_point(address, kind, command_mode=mode)

    def command(self, address, value):
        """Returns whether it was confirmed."""
        point = self.station.get_point(address)
        point.value = value if isinstance(value, bool) else float(value)
        since, mode = len(self._heard), point.command_mode
        point.transmit(c104.Cot.ACTIVATION)
        if mode == c104.CommandMode.SELECT_AND_EXECUTE:
            self.interrogate()  # its answer comes behind those to all that the client has sent
            selection, *execution = self._answers(point.type, since)
            assert (selection[2], selection[-1] & _SELECTS) == (_CONFIRMED, _SELECTS)
            since = self._heard.index(selection, since) + 1
            if not execution:
                point.command_mode = c104.CommandMode.DIRECT
                point.transmit(c104.Cot.ACTIVATION)
                point.command_mode = mode
        return wait_for(lambda: self._answers(point.type, since), "the answer")[0][2] == _CONFIRMED

    def interrogate(self):
        def causes():
            return [asdu[2] for asdu in self._heard[since:] if asdu[0] == c104.Type.C_IC_NA_1.value]

        since = len(self._heard)
        assert self.connection.interrogation(COMMON_ADDRESS, wait_for_response=False)
        wait_for(lambda: causes() == [_CONFIRMED, _ENDED], "the interrogation to be confirmed and to end")
        wait_for(lambda: len(self.monitored) == 16, "every point")

    def _answers(self, kind, since):
        return [asdu for asdu in self._heard[since:] if asdu[0] == kind.value and asdu[2] != _ENDED]

    @property
    def monitored(self):
        return {point.io_address: point for point in self.station.points if point.io_address < SET_EXPORT}

    def sees(self, expected):
        """Waits for these values, in which None is any that is flagged invalid."""

        def shown(point):
            return None if point.quality.value & 0x80 else round(float(point.value), 1)

        wait_for(lambda: {at: shown(self.monitored[at]) for at in expected} == expected, expected)


@contextmanager
def open_centre(rig, mode=c104.CommandMode.DIRECT):
    """The client crashes its process if it is unmuted as its connection drops, so it waits for a listener."""

    def learn(client: c104.Client, station: c104.Station, io_address: int, point_type: c104.Type) -> None:
        station.add_point(io_address, point_type)

    def is_open():
        if connection.state == c104.ConnectionState.OPEN_MUTED:  # where this client often stops
            connection.unmute()
        return connection.state == c104.ConnectionState.OPEN

    wait_for(lambda: rig.daemon.status().get("dispatch", {}).get("listening"), "the outstation to listen")
    client = c104.Client(command_timeout_ms=100)
    client.on_new_point(learn)
    connection = client.add_connection("127.0.0.1", rig.port, c104.Init.NONE)
    centre = Centre(connection, mode)
    client.start()
    try:
        wait_for(is_open, "the outstation")
        centre.interrogate()
        yield centre
    finally:
        client.stop()


def answer_to(port, asdu_hex, source="127.0.0.1"):
    """The first ASDU of the same type that comes back, or None if the outstation hangs up."""
    asdu = bytes.fromhex(asdu_hex)
    with (
        socket.create_connection(("127.0.0.1", port), 60, (source, 0)) as link,
        link.makefile("rb") as stream,
    ):
        try:
            link.sendall(_START)
            if stream.read(6) != _STARTED:
                return None
        except ConnectionError:
            return None
        link.sendall(bytes([0x68, 4 + len(asdu), 0, 0, 0, 0]) + asdu)
        while (frame := stream.read(stream.read(2)[1]))[4:5] != asdu[:1]:
            if not frame[0] & 1:
                link.sendall(struct.pack("<BBHH", 0x68, 4, 1, int.from_bytes(frame[:2], "little") + 2))
        return frame[4:].hex(" ")
