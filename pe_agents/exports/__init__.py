"""Writing a policy as a SavedModel, ONNX or TFLite, and playing what was written."""
