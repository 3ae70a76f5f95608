"""A trained model, which calibrates, evaluates, predicts and saves. It needs no Lightning."""
