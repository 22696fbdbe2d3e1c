"""`edge`, but it dies by SIGKILL as soon as it has committed a state that is not yet in the file `states`."""

import os
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from edge.cli import main
from edge.plane.storage import cases
from edge.plane.storage.database import Database

record, writing, uncommitted = cases._record, Database.writing, threading.local()
died_at = Path(os.environ["EDGE_PLANE"], "states")


def noting(desk, case_id, state, actor, grounds):
    record(desk, case_id, state, actor, grounds)
    uncommitted.state = state
    if state == "FRESH_CHECK":  # it shares a commit with its outcome, so this kill comes inside that
        die_if_new(state)


def die_if_new(state):
    if state not in died_at.read_text().split():
        with died_at.open("a") as file:
            print(state, file=file)
        os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def dying(database):
    uncommitted.state = None
    with writing(database) as db:
        yield db
    if uncommitted.state:
        die_if_new(uncommitted.state)


if __name__ == "__main__":
    cases._record, Database.writing = noting, dying
    main(sys.argv[1:])
