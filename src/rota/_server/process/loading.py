"""Importing the server quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What imports make is kept for good, so looking through it for garbage would only slow the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
