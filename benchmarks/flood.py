"""How much one user's flood of requests slows another user, and how quickly it is refused.

python benchmarks/flood.py [--seconds 3] [--rounds 3]
"""

import argparse
import asyncio
import json
import multiprocessing
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.live import Live
from tests.support.people import add_user, api

CONNECTIONS = 64
JOB = {"command": ["/bin/true"], "project": "vision", "folder": "/", "hold": True}
SUBMIT, LIST = ("POST", "/jobs", json.dumps(JOB)), ("GET", "/queue?limit=1000", "")
ASKED = {"submit": SUBMIT, "queue": ("GET", "/queue", "")}
NO_BURST = {"request_burst": 100}  # so that a flood is over the default rate from its first second
NO_LIMIT = {"request_rate": 10**9, "request_burst": 10**9}
# What is sent, under which limits, and the bar on the other user's median time over their time alone.
FLOODS = {
    "submissions": (SUBMIT, NO_BURST, 2),
    "pages of 1,000 jobs": (LIST, NO_BURST, 2),
    "submissions, with the rate lifted": (SUBMIT, NO_LIMIT, 4),
}
REFUSAL_BAR = 0.5  # of the time that a submission takes
PAUSE = 0.1  # between the other user's requests, which keeps them within the rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, Live(Path(folder)) as live:
        live.up()
        flooder, other = (add_user(live, name, project="vision") for name in ("flooder", "other"))
        with api(live, other) as http:
            http.post("/jobs", json=JOB | {"array": "1-1000"}).raise_for_status()
            met = [_compare(live, http, flooder, name, options) for name in FLOODS]
            return int(not all([*met, _time_refusals(live, http)]))


def _compare(live: Live, other: httpx.Client, flooder: str, name: str, options: argparse.Namespace) -> bool:
    request, limits, bar = FLOODS[name]
    _set_limits(live, limits)
    alone, beside, statuses = defaultdict(list), defaultdict(list), Counter()
    for _ in range(options.rounds):
        _sample(other, options.seconds, alone)
        with _flooding(other.base_url, flooder, request, statuses):
            _sample(other, options.seconds, beside)
    print(f"A flood of {name}: {statuses.total() - statuses[429]:,} served, {statuses[429]:,} refused")
    ratios = {kind: median(beside[kind]) / median(alone[kind]) for kind in ASKED}
    for kind, ratio in ratios.items():
        print(f"  {kind:7}{ratio:5.2f} times (bar {bar}): {_spread(alone[kind])} alone, {_spread(beside[kind])} beside")
    return max(ratios.values()) <= bar


def _time_refusals(live: Live, other: httpx.Client) -> bool:
    _set_limits(live, {})
    served = [_timed(other, SUBMIT)[0] for _ in range(50)]
    _set_limits(live, {"request_rate": 1, "request_burst": 1})
    with api(live, add_user(live, "refused", project="vision")) as http:
        refused = [seconds for seconds, status in (_timed(http, SUBMIT) for _ in range(200)) if status == 429]
    ratio = median(refused) / median(served)
    print(f"A refusal takes {ratio:.2f} of a submission's time (bar {REFUSAL_BAR}): {_spread(refused)}")
    return ratio <= REFUSAL_BAR


def _set_limits(live: Live, limits: dict[str, int]) -> None:
    with api(live) as owner:
        config = owner.get("/config").json()
        owner.post("/config", json=config | {"cluster": config["cluster"] | {"limits": limits}}).raise_for_status()


def _sample(http: httpx.Client, seconds: float, times: dict[str, list[float]]) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        for kind, request in ASKED.items():
            took, status = _timed(http, request)
            assert status < 300, f"the other user's {kind} was answered with {status}"
            times[kind].append(took)
            time.sleep(PAUSE)


def _timed(http: httpx.Client, request: tuple[str, str, str]) -> tuple[float, int]:
    method, path, body = request
    began = time.perf_counter()
    status = http.request(method, path, content=body, headers={"Content-Type": "application/json"}).status_code
    return time.perf_counter() - began, status


def _spread(times: list[float]) -> str:
    return f"{1000 * median(times):.1f} ms (p90 {1000 * quantiles(times, n=10)[-1]:.1f})"


@contextmanager
def _flooding(url: httpx.URL, token: str, request: tuple[str, str, str], statuses: Counter) -> Iterator[None]:
    """From another process, which asks again at once whatever it is told."""
    method, path, body = request
    sent = (
        f"{method} /api/v1{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    here, there = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_flood, args=(url.host, url.port, sent.encode(), there), daemon=True)
    process.start()
    time.sleep(1)  # for it to use up its burst
    try:
        yield
    finally:
        here.send("stop")
        statuses.update(here.recv())
        process.join()


def _flood(host: str, port: int, sent: bytes, pipe) -> None:
    statuses, over = Counter(), asyncio.Event()

    async def keep_asking() -> None:
        reader, writer = await asyncio.open_connection(host, port)
        while not over.is_set():
            writer.write(sent)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            statuses[int(head.split()[1])] += 1
        writer.close()

    async def run() -> None:
        asyncio.get_running_loop().add_reader(pipe.fileno(), lambda: pipe.recv() and over.set())
        await asyncio.gather(*(keep_asking() for _ in range(CONNECTIONS)))

    try:
        asyncio.run(run())
    finally:
        pipe.send(statuses)


if __name__ == "__main__":
    sys.exit(main())
