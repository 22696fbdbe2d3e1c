"""A figure beside its target."""

from typing import Any


def at_most(value: float, limit: float) -> dict[str, Any]:
    return {"value": round(value, 2), "at_most": limit, "met": value <= limit}


def at_least(value: float, limit: float) -> dict[str, Any]:
    return {"value": round(value, 2), "at_least": limit, "met": value >= limit}


def under(value: float, limit: float) -> dict[str, Any]:
    return {"value": round(value, 2), "under": limit, "met": value < limit}
