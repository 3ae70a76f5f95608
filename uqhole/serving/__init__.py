"""A trained model, loaded to predict or to export."""
