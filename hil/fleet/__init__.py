"""A fleet of light gateways under real workers, on Mosquitto and PostgreSQL. See docs/fleet.md."""
