"""The wire contract of docs/protocol.md. No I/O; gateway and plane both import it. Private."""
