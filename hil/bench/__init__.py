"""What `edge bench` runs: `in_loop`, `in_daemon`, `on_buses`, `under_flood`, `revoking`, `daily_bytes`."""
