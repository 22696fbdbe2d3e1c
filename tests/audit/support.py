"""Journals made without a daemon, and ways to spoil them."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

from edge.store.journal import Entry, Scribe
from edge.store.tables import open_store
from edge.store.writer import Housekeeping
from tests.operating.support import edge, wait_for
from tests.stores import KEY, open_writer

PUBLIC_KEY = bytes(KEY.verify_key)


def new_site(folder, *entries):
    folder.mkdir(exist_ok=True)
    (folder / "site.toml").write_text('state_dir = "."')
    (folder / "gateway.pub").write_text(PUBLIC_KEY.hex() + "\n")
    append(folder, *entries)
    return folder


def faults(count, detail="a fault"):
    return [Entry(1000 * number, "fault", {"detail": f"{detail} {number}"}) for number in range(count)]


def append(site, *entries, key=KEY):
    with closing(open_store(site)) as database, database:
        Scribe(key, "depot").append(database, entries)


def alter(site, script):
    with closing(sqlite3.connect(site / "store.db")) as database:
        database.executescript(script)


def rehash(site):
    with closing(sqlite3.connect(site / "store.db")) as database, database:
        head = bytes(32)
        for seq, text in database.execute("SELECT seq, record FROM journal ORDER BY seq").fetchall():
            head = sha256(head + text.encode()).digest()
            database.execute("UPDATE journal SET hash = ? WHERE seq = ?", (head, seq))


def trim(site):
    """As the daemon does. About the last hundred records stay."""
    append(site, *faults(150))
    with open_writer(site, Housekeeping(max_bytes=1)) as writer:
        wait_for(lambda: writer.queues["journal"].dropped, "the trimming")


def saved(command, site, path):
    result = edge("journal", command, site)
    path.write_bytes(result.stdout_bytes)
    return path


def verdict(source, *options):
    """What `verify --json` says, having checked that the exit status agrees."""
    result = edge("journal", "verify", source, *options, "--json")
    fields = json.loads(result.stdout)
    assert (result.exit_code, fields["ok"]) == ((1, False) if fields["fault"] else (0, True))
    return fields


def complaint(*arguments):
    result = edge("journal", *arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    return result.stderr
