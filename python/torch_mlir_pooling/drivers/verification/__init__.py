"""Running a compiled model beside eager PyTorch or ONNX Runtime."""
