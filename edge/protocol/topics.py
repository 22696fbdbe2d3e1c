"""MQTT topic names."""


def down(site: str, name: str) -> str:
    return f"edge/v1/{site}/down/{name}"


def up(site: str, name: str) -> str:
    return f"edge/v1/{site}/up/{name}"
