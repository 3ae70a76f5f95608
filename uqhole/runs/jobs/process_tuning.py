"""Importing this tunes the process's memory handling. Only uqhole's own processes import it.

Importing Lightning creates a great many lasting objects. By default the garbage collector walks them
again and again, and once more at exit, which nearly doubles the cost of starting.

glibc hands each large block back to the system when it is freed. A wide model's gradient then comes
back page by page at every step, which takes a fifth of the step.
"""

import atexit
import gc

from uqhole.core.heap import GLIBC

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_KEPT_BYTES = 2**30

gc.set_threshold(2_000_000)  # more than the imports make
atexit.register(gc.freeze)

if GLIBC:
    GLIBC.mallopt(_M_MMAP_MAX, 0)
    GLIBC.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
