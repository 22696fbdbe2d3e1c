"""Serves a plant's devices on their buses. Profiles are read anew here, so the gateway can be found wrong."""

from hil.devices.placement import Bus, Placement, Unservable
from hil.devices.serving import serve_buses

__all__ = ["Bus", "Placement", "Unservable", "serve_buses"]
