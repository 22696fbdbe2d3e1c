"""MQTT, and the screening of what arrives over it. Holds no authority. Private."""
