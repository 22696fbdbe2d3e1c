"""A store and its writer, for tests of the parts that need one."""

from contextlib import closing
from functools import partial

from nacl.signing import SigningKey

from edge.store import tables
from edge.store.journal import Scribe
from edge.store.writer import Writer

KEY = SigningKey(bytes(32))


def open_writer(folder, housekeeping=None):
    writer = Writer(partial(tables.open_store, folder), Scribe(KEY, "depot"), housekeeping)
    assert writer.attempt().result(60)
    return closing(writer)
