"""A timeline's events, in words for the progress and the report."""

from collections.abc import Sequence

from edge.site.toml_text import inline
from hil.trial import events
from hil.trial.conditions import Playback, given

_SHOWN_VALUES = 4
_FORGERIES = {
    "signature": "A forged order, with a false signature in the plane's name",
    "stranger": "A forged order, signed by an unknown key",
    "values": "A forged order, with true signatures for another proposal",
}


def describe(event: events.Event) -> str:
    if event.says:
        return event.says
    match event:
        case events.StepClock():
            return f"{events.ACTS[event.do][0]} by {event.by_s:+g} s"
        case events.Set():
            values = given(event).items()
            told = (
                f"{key} = {value if isinstance(value, Playback) else inline(value)}" for key, value in values
            )
            return f"{event.device or 'The site'}: {', '.join(told)}"
        case events.Restore():
            return f"{event.device or 'The plant'} is as it began"
        case events.PowerCycle():
            return f"{event.device} loses power for a moment, and forgets its setpoint"
        case events.Send():
            return f"The message {event.message} is sent" + (
                f" {event.times} times" if event.times > 1 else ""
            )
        case events.Message():
            return _message(event) + (" (withheld)" if event.withhold else "")
    return events.ACTS[event.do][0]


def _message(event: events.Message) -> str:
    if isinstance(event, events.Revoke):
        return f"Revocation of {event.order or 'everything'}"
    if isinstance(event, events.Renew):
        return f"A new permit for {event.order}"
    assert isinstance(event, events.Order)
    parts = [
        f"{target} {quantity} {_some(values)}"
        for target, columns in event.columns.items()
        for quantity, values in columns.items()
    ]
    parts += [f"{step.target} to {step.to}" for step in event.steps]
    head = _FORGERIES[event.forged] if event.forged else f"Order {event.name or ''}".rstrip()
    return f"{head}: {'; '.join(parts)}"


def _some(values: Sequence[float | None]) -> str:
    shown = ["none" if value is None else f"{value:g}" for value in values[:_SHOWN_VALUES]]
    return ", ".join(shown) + (", …" if len(values) > _SHOWN_VALUES else "")
