"""Captures of `step()`: taking them, keeping them, and running them again."""
