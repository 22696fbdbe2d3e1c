"""A simulated site behind real sockets, and the demo and benchmark that run on it. Private."""
