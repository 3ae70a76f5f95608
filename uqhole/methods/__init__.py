"""One LightningModule a file, each with ``sample(x) -> [samples, batch, outputs]``."""
