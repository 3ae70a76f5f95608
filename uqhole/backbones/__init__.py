"""The networks that methods train, and what runs them."""
