"""What the tools' arguments and results are made of. Their docstrings and descriptions go to the agent."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from edge.protocol.upkeep import LATEST_TIME_MS

_EPOCH = datetime.fromtimestamp(0, UTC)
_ONE_MS = timedelta(milliseconds=1)

_Shape = TypeVar("_Shape", bound=BaseModel)


def to_ms(time: datetime) -> int:
    return (time - _EPOCH) // _ONE_MS


def from_ms(time_ms: int) -> datetime:
    """A gateway's time may be anything."""
    return _EPOCH + min(max(time_ms, 0), LATEST_TIME_MS) * _ONE_MS


def _time_with_offset(text: Any) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        time = None
    if time is None or time.tzinfo is None:
        raise ValueError("give an ISO 8601 time with its offset, such as 2030-06-01T18:00:00+02:00")
    if not 0 <= to_ms(time) < LATEST_TIME_MS:
        raise ValueError("give a time from 1970 to 9998")
    return time


def _printable(text: Any) -> Any:
    if isinstance(text, str) and not text.isprintable():
        raise ValueError("use only printable characters")
    return text


Time = Annotated[datetime, BeforeValidator(_time_with_offset)]
Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_printable)]


class Arguments(BaseModel):
    """An unknown key is refused: the agent would else believe that it had an effect."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)


class Answer(BaseModel):
    """Or a part of one. A list starts with what matters most, since its end may be cut off."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Stamp(Answer):
    """What every result has."""

    call_id: str = Field(description="Under which this call is recorded.")
    trace_id: str
    as_of: datetime = Field(description="The plane's time as it answered.")
    left_out: dict[str, int] | None = Field(
        default=None, description="How many items were cut from the end of each list, to bound the size."
    )


class Age(Answer):
    at: datetime
    age_s: float


def read_as(shape: type[_Shape], sent: object) -> _Shape | None:
    """For what a gateway sent, which is signed but may have any shape."""
    try:
        return shape.model_validate(sent)
    except ValidationError:
        return None
