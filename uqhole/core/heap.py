"""Giving freed memory back to the system."""

import ctypes
import platform

GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed() -> None:
    """Give glibc's free memory back, since small results that outlive large batches leave holes in it."""
    if GLIBC:
        GLIBC.malloc_trim(0)


class Tidier:
    """Releases freed memory each time that so many bytes have passed.

    Small results that are kept between large, brief arrays would otherwise make the heap grow with the data.
    """

    def __init__(self, every: int) -> None:
        self.every, self.passed = every, 0

    def add(self, size: int) -> None:
        self.passed += size
        if self.passed > self.every:
            release_freed()
            self.passed = 0


maps_tidier = Tidier(20_000_000)
