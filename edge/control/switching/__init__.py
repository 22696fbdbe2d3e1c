"""May this switch move? The interlocks, worked out from the topology."""
