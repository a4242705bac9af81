"""Feature extraction for classifiers, as torch modules that export to ONNX."""
