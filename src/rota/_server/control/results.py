"""For work that is done for several requests at once, where each fails alone."""

from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")
T = TypeVar("T")


def result_or_error(work: Callable[[Item], T], item: Item) -> T | Exception:
    """The error is for the request that brought the item to raise."""
    try:
        return work(item)
    except Exception as error:
        return error
