"""Giving freed memory back to the system."""

import ctypes
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed() -> None:
    """Small results that outlive large batches leave holes in glibc's heap, which it cannot use again."""
    if GLIBC:
        GLIBC.malloc_trim(0)
