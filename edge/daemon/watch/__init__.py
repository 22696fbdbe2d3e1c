"""Control's side of the console: what it remembers for the page, and the snapshots that it gives."""
