"""Settings, the parser that checks them, and the classes that they name."""
