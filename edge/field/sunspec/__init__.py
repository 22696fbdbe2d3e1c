"""SunSpec: a device that describes its own registers."""
