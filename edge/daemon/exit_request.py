"""The signals that end the daemon, noted so that the safe curve can run first."""

import signal

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_HALTING_SIGNALS = (signal.SIGTSTP, signal.SIGQUIT, signal.SIGTTOU)


def ignore_halting_signals() -> None:
    """Ctrl-Z, Ctrl-\\ and output from the background would each halt the process with no safe curve."""
    for number in _HALTING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class Request:
    is_made = False


class ExitRequest(Request):
    """It outlives any one event loop, so a signal is not lost while one is being closed for a restart."""

    def __init__(self) -> None:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._caught = [number for number in SIGNALS if not (under_nohup and number == signal.SIGHUP)]
        for number in self._caught:
            signal.signal(number, self._note)

    def stop_deferring(self) -> None:
        """From here on a signal ends the process at once, and so does one that has come already."""
        for number in self._caught:
            signal.signal(number, signal.SIG_DFL)
        if self.is_made:
            signal.raise_signal(signal.SIGTERM)

    def _note(self, *_: object) -> None:
        self.is_made = True
