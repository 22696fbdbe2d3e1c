"""Device profiles: what a device offers, and how to ask for it. They are data, and none of it is run."""
