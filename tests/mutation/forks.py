"""Runs collected tests in a fork of the warm process, which takes milliseconds and leaves nothing behind."""

import json
import os
import signal
import sys
import traceback

import pytest

_LEAVES_THE_PROCESS = {"subprocess.Popen", "socket.bind", "socket.connect"}
_STUCK_S = 600


def in_fork(work):
    """Returns all that `work` passed to the function that it is given, until it ended or ran out of time."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(_STUCK_S)
            with os.fdopen(writing, "w", buffering=1) as pipe:
                work(lambda value: print(json.dumps(value), file=pipe))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        told = [json.loads(line) for line in pipe]
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status not in (0, -signal.SIGPROF):
        raise RuntimeError(f"A fork ended with the status {status}, after {told[-1:]}.")
    return told


def limit_time(seconds):
    """Processor time, so that a busy machine kills no mutant. The signal ends the fork."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def end_on_leaving_the_process():
    """A mutant exists only in this process, so a test of other processes could not see it."""
    sys.addaudithook(lambda event, _: event in _LEAVES_THE_PROCESS and os._exit(0))


def failure_of(test):
    """Returns None if it passes. Skips pytest's report, which takes longer than most tests."""
    failure = None
    try:
        test.ihook.pytest_runtest_setup(item=test)
        test.ihook.pytest_runtest_call(item=test)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        failure = type(error).__name__
    # Some fixtures look for a report as they end.
    test.ihook.pytest_runtest_makereport(item=test, call=pytest.CallInfo.from_call(bool, "call"))
    test.ihook.pytest_runtest_teardown(item=test, nextitem=None)
    return failure
