"""What `edge bench` runs. Start at `in_loop` or `in_daemon`."""
