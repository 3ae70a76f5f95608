"""The six tests of epistemic uncertainty, each as a claim with an interval."""
