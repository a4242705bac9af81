"""Turns torch modules into ONNX model files."""
