"""For the interpreters that tests start, which would spend a quarter of their time collecting garbage."""

import atexit
import gc

gc.set_threshold(2_000_000)
atexit.register(gc.freeze)
