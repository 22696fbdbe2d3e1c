"""Making a forecaster from a history, and back-testing one. No gateway imports it."""
