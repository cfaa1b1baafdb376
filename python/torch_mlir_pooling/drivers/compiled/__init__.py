"""Whole models, compiled for a backend and wrapped as callables.

`entry` tells ONNX from PyTorch. `onnx_model` imports the one, and `variants` exports and imports
the other. `building` then lowers, compiles and verifies either. A call to a PyTorch model goes from
`torch_model` to `recompiling`, which finds or makes the variant that serves it.
"""
