"""An RTU served by c104, which shares no code with the gateway."""

from contextlib import contextmanager

import c104

from hil.processes import free_port


class Rtu:
    def __init__(self):
        self.port = free_port()
        self.server = c104.Server(ip="127.0.0.1", port=self.port, max_connections=1)
        self.commands = []  # address and value; c104 keeps selections to itself
        self.refuses = False

    def add(self, address, type_name, value=None, station=1, **keys):
        owner = self.server.get_station(station) or self.server.add_station(station)
        point = owner.add_point(address, getattr(c104.Type, type_name), **keys)
        if value is not None:
            point.value = value
        return point

    def add_control(self, address, type_name, on_execute=lambda _: None, selects=True, station=1):
        def receive(
            point: c104.Point, previous_info: c104.Information, message: c104.IncomingMessage
        ) -> c104.ResponseState:
            self.commands.append((address, message.info.value))
            if self.refuses:
                return c104.ResponseState.FAILURE
            on_execute(message.info.value)
            return c104.ResponseState.SUCCESS

        mode = c104.CommandMode.SELECT_AND_EXECUTE if selects else c104.CommandMode.DIRECT
        self.add(address, type_name, station=station, command_mode=mode).on_receive(receive)

    def executed(self, address):
        return [value for at, value in self.commands.copy() if at == address]


def report(point, value=None, quality=None):
    if value is not None:
        point.value = value
    point.quality = quality or c104.Quality()
    point.transmit(c104.Cot.SPONTANEOUS)


@contextmanager
def open_rtu():
    rtu = Rtu()
    rtu.server.start()
    try:
        yield rtu
    finally:
        rtu.server.stop()
