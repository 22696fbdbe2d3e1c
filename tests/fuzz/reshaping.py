"""Changes that leave a message well-formed, so that they get past the parser to the checks behind it."""

from functools import reduce

import msgpack

from tests.wire.depot import NOW_MS
from tests.wire.messages import ABSENT
from tests.wire.test_bad_bytes import NUMBERS, OTHERS, TEXTS

DEEP = reduce(lambda inner, _: [inner], range(400), [])
_ODD = [*NUMBERS, *TEXTS, *OTHERS, DEEP, msgpack.Timestamp(2**40), NOW_MS - 1, NOW_MS + 30_001, "breaker"]
_DEEPEST_CHANGE = 8


def _places(value, depth=0):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys if depth < _DEEPEST_CHANGE else ():
        yield value, key
        yield from _places(value[key], depth + 1)


def reshaped(data, random):
    """Sets, drops, repeats or moves one value. What is not MessagePack comes back as it is."""
    try:
        message = msgpack.unpackb(data)
        places = list(_places(message))
        (place, key), (other, other_key) = random.choice(places), random.choice(places)
        value = random.choice(_ODD) if random.random() < 0.7 else other[other_key]
        if value is ABSENT:
            del place[key]
        elif random.random() < 0.8:
            place[key] = value
        elif isinstance(place, list):
            place += [place[key]] * random.choice((1, 8, 300))
        else:
            place[str(other_key)] = value
        return msgpack.packb(message)
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError):
        return data
