"""A model as ONNX, or as a ``torch.export`` program, which needs PyTorch alone."""
