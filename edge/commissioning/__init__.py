"""The installer's tools: what answers at an endpoint, what it reads, and whether it moves as it is told."""
