"""Turns a register list into a profile. Start at `importer`."""
