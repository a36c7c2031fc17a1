"""Tunes glibc's allocator for a process that takes and frees the same buffers on every request."""

import ctypes
import platform

from ..settings import MIB

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def keep_freed_buffers() -> None:
    """By default they go back to the system, and the next batch faults each page in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 32 * MIB)
        mallopt(_M_MMAP_THRESHOLD, 8 * MIB)
