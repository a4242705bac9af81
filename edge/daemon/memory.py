"""Has glibc give freed memory back: on a small Pi, loading a model should not cost it for good."""

import ctypes

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_libc = ctypes.CDLL(None)


def keep_small() -> None:
    """One heap for all threads, and large blocks apart from it. Call before any thread starts."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


def give_back() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
