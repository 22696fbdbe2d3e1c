"""vpp-edge: signed plans in, checked setpoints out, safe fallback."""
