"""Models of the objective, behind one interface."""
