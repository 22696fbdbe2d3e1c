"""What is measured and reported: telemetry, execution reports, deviations, and the room to move."""
