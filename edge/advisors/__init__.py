"""Local advisors. The names listed here are public, for writing a back end; the modules are not."""

from edge.advisors.history import History
from edge.advisors.interface import Action, Advice, Backend, Battery, Health, Task

__all__ = ["Action", "Advice", "Backend", "Battery", "Health", "History", "Task"]
