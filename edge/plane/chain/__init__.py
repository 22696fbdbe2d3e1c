"""From a proposal to its permits, one durable step at a time. Private."""
