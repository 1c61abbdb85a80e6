"""Pickled messages on a stream between two processes of one machine, each behind its length."""

import pickle
import struct
from typing import Any

LENGTH = struct.Struct("=Q")


def framed(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(body)) + body


def take_whole(unread: bytearray) -> list[Any]:
    """Removes the messages that have come whole, and leaves the start of the next."""
    messages = []
    while len(unread) >= LENGTH.size and len(unread) >= (end := LENGTH.size + LENGTH.unpack_from(unread)[0]):
        messages.append(pickle.loads(unread[LENGTH.size : end]))
        del unread[:end]
    return messages
