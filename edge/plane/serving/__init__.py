"""Talking to gateways. Private."""
