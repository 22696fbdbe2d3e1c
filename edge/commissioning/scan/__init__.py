"""What answers at one endpoint. Nothing here writes to a device."""
