"""Judges a run by the protocol and the manual, from outside the gateway. It imports nothing from `edge`."""
