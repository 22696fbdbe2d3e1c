"""The control process and the uplink process. Wires the other parts together. Private."""
