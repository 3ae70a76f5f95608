"""Speed and memory, against TorchUncertainty. docs/performance.md has the method and the figures."""
