"""Token buckets. They refill when they are looked at, so an idle one costs nothing."""

import asyncio
import math
import time

_QUICK_REFUSALS_A_SECOND = 50
_QUICK_REFUSALS_AT_ONCE = 500
_SLOW_REFUSAL = 0.25  # seconds


class Bucket:
    """It starts full. What a request costs is known only afterwards, so it may go into debt."""

    def __init__(self) -> None:
        self._level = math.inf
        self._filled_at = 0.0

    def fill(self, now: float, rate: float, size: float) -> float:
        """Returns the seconds until it holds a whole token."""
        self._level = min(size, self._level + (now - self._filled_at) * rate)
        self._filled_at = now
        return max(0.0, (1 - self._level) / rate)

    def take(self, tokens: float, deepest_debt: float = 0.0) -> None:
        self._level = max(-deepest_debt, self._level - tokens)


class Brake:
    """Even refusals would use up the server, if a program asked again as fast as it was refused."""

    def __init__(self) -> None:
        self._bucket = Bucket()

    async def before_refusing(self) -> None:
        if self._bucket.fill(time.monotonic(), _QUICK_REFUSALS_A_SECOND, _QUICK_REFUSALS_AT_ONCE):
            await asyncio.sleep(_SLOW_REFUSAL)
        else:
            self._bucket.take(1)
