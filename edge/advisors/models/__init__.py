"""Forecasters in ONNX: running one, vetting one, and keeping those that a gateway has been sent."""
