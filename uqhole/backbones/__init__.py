"""The networks that methods train, and the functions that build, run and inspect them."""
