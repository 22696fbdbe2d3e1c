"""Adding a site to the plane."""

from pathlib import Path

from sqlalchemy import select

from edge.plane.storage.books import Books
from edge.plane.storage.evidence import recheck_running
from edge.plane.storage.schema import sites
from edge.plane.storage.site_copy import copy_site


def enrol(books: Books, path: Path, gateway_key_hex: str) -> str:
    """Returns its id. Its last status is forgotten, in case its gateway is new and counts from 1."""
    try:
        gateway_key = bytes.fromhex(gateway_key_hex)
    except ValueError:
        gateway_key = b""
    if len(gateway_key) != 32:
        raise ValueError("A gateway's public key is the 64 hexadecimal digits in its gateway.pub.")
    copy = copy_site(path)
    row = copy._asdict() | {"gateway_key": gateway_key, "status": None, "heard_at_ms": None}
    with books.database.writing() as db:
        if db.scalar(select(sites.c.id).filter_by(id=copy.id).with_for_update()) is None:
            db.execute(sites.insert(), row)
        else:
            db.execute(sites.update().filter_by(id=copy.id).values(row))
            recheck_running(db, copy.id)
    return copy.id
