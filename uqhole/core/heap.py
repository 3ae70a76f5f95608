"""Giving freed memory back to the system."""

import ctypes
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed() -> None:
    """Give glibc's free memory back, since small results that outlive large batches leave holes in it."""
    if GLIBC:
        GLIBC.malloc_trim(0)
