"""The control process's dealings with the advisors, and the process that they run in."""
