"""Adding a site to the plane."""

from pathlib import Path

from sqlalchemy import select

from edge.plane.serving.journals import check_site_file
from edge.plane.storage.archive import latest_records
from edge.plane.storage.books import Books
from edge.plane.storage.evidence import recheck
from edge.plane.storage.schema import sites
from edge.plane.storage.site_copy import copy_site


def enrol(books: Books, path: Path, gateway_key_hex: str) -> str:
    """Returns its id."""
    try:
        gateway_key = bytes.fromhex(gateway_key_hex)
    except ValueError:
        gateway_key = b""
    if len(gateway_key) != 32:
        raise ValueError("A gateway's public key is the 64 hexadecimal digits in its gateway.pub.")
    copy = copy_site(path)
    columns = copy._asdict() | {"gateway_key": gateway_key}
    with books.database.writing() as db:
        if db.scalar(select(sites.c.id).filter_by(id=copy.id)) is None:
            db.execute(sites.insert(), columns)
            return copy.id
    with books.desk(copy.id) as desk:
        if desk.status is None or gateway_key != desk.gateway_key:  # it may count its runs from 1 again
            columns |= {"status": None, "heard_at_ms": None}
        desk.update_site(**columns)
        desk.file_digest = copy.file_digest
        for start in latest_records(desk, "journal", 0, None, ["start"], 1):
            check_site_file(desk, start)
        recheck(desk.db, copy.id)
    return copy.id
