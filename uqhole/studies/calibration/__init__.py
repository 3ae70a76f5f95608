"""How much of a calibration error is sampling noise."""
