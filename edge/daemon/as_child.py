"""How each of the control process's children begins."""

import ctypes
import os
import signal

from edge.daemon.logs import log_to_stderr

_PR_SET_PDEATHSIG = 1
_NICENESS = 10  # on a busy core, control gets nine parts in ten, and revocations still get through


def begin_as_child() -> None:
    """Before any thread starts, since each has a priority of its own."""
    os.nice(_NICENESS)
    # A service manager signals them all. This one reports the safe curve, and ends when control does.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # also if it hangs
    log_to_stderr()
