"""Pure functions of sampled predictions, and torchmetrics over them."""
