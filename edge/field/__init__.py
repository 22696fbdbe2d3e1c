"""The only code that touches a device. Private."""
