"""Intervals, novelty, harm, trends and the hole of a mend, each beside the strongest simple baseline."""
