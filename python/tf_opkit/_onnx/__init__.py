"""Exports models to ONNX, through the exporter of each framework."""
