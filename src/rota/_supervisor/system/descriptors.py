"""Writing to file descriptors, and closing them."""

import os
from contextlib import suppress


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def close_all_but(*kept: int) -> None:
    """Close every descriptor above the standard three, except these."""
    # Not os.closerange, which on older systems tries every number up to a limit that may be a billion.
    for descriptor in {int(entry.name) for entry in os.scandir("/proc/self/fd")} - {0, 1, 2, *kept}:
        with suppress(OSError):  # the listing's own is closed already
            os.close(descriptor)
