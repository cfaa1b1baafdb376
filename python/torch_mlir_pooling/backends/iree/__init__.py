"""The whole graph on stock IREE. Running a program needs neither PyTorch nor any compiler."""
