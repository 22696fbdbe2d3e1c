"""Mutation tests of `edge/control` and `edge/authority`. See docs/testing.md."""
