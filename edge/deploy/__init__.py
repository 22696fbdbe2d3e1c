"""Fitting the daemon to a machine: building its kernel, and examining the box."""
