"""What loading a file learnt from the disk, so that it can be loaded again without the disk.

Of a file that is only named, such as a private key, nothing is kept but that it was there.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Answer = TypeVar("Answer", str, bool)

_ATTRIBUTE = "_sources"


class Sources(NamedTuple):
    path: str
    answers: dict[str, Any]


_noted: ContextVar[Sources | None] = ContextVar("noted", default=None)
_recalled: ContextVar[Sources | None] = ContextVar("recalled", default=None)


def look_up(subject: str, ask_disk: Callable[[], Answer]) -> Answer:
    """Each subject has one answer in one load, even if its file changes meanwhile."""
    answer: Answer
    if recalled := _recalled.get():
        answer = recalled.answers[subject]
    elif noted := _noted.get():
        if subject not in noted.answers:
            with _set(_noted, None):  # a search through the shipped profiles reads them all
                noted.answers[subject] = ask_disk()
        answer = noted.answers[subject]
    else:
        answer = ask_disk()
    return answer


def load_noting_sources(path: Path, load: Callable[[], T]) -> T:
    outer = _noted.get()
    sources = Sources(str(path.absolute()), outer.answers if outer else {})
    with _set(_noted, sources):
        loaded = load()
    vars(loaded)[_ATTRIBUTE] = sources  # like a cached property: in a model's copies, but not in its fields
    return loaded


def sources_of(loaded: object) -> Sources:
    sources: Sources = vars(loaded)[_ATTRIBUTE]
    return sources


def load_again(sources: Sources, load: Callable[[Path], T]) -> T:
    with _set(_recalled, sources):
        return load(Path(sources.path))


@contextmanager
def _set(variable: ContextVar[Sources | None], sources: Sources | None) -> Iterator[None]:
    token = variable.set(sources)
    try:
        yield
    finally:
        variable.reset(token)
