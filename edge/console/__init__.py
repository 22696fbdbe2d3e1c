"""The read-only page, the metrics and the health check. It knows only the snapshots that control gives it."""
