"""The Python client. It imports httpx and little else, so that commands start fast."""
