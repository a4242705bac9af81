"""Makes glibc return freed memory, so that loading a model does not grow the daemon for good."""

import ctypes

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_libc = ctypes.CDLL(None)


def configure_malloc() -> None:
    """Use one arena for all threads, and mmap large blocks. Call before any thread starts."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, 256 * 1024)


def trim_heap() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
