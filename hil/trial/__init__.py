"""Runs a scenario file against the unmodified daemon, in real time, and judges it at the plant."""
