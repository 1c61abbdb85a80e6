"""The worker's side of a call whose arguments held futures: it puts their results in their places."""

import pickle
from typing import Any

_results: list[Any] = []


def result_number(index: int) -> Any:
    """What a future is pickled as."""
    return _results[index]


def call_with_results(function: bytes, call: bytes, results: tuple[bytes, ...]) -> Any:
    _results[:] = map(pickle.loads, results)
    try:
        _, args, kwargs = pickle.loads(call)
    finally:
        _results.clear()
    return pickle.loads(function)(*args, **(kwargs or {}))
