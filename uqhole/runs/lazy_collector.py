"""Importing this makes Python's garbage collector run seldom. Only uqhole's own processes import it.

Importing Lightning creates a great many lasting objects. By default the collector walks them
again and again, and once more at exit, which nearly doubles the cost of starting.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
