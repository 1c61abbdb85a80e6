"""Tries every operation of the OpenAPI document on a paper server: with Schemathesis, and with awkward values."""

import json
import math
import os
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote, urlencode

from rota._store.databases.opening import Database
from tests.support.api_samples import PARTS, USER, Samples
from tests.support.paper_server import CLUSTER, PaperServer
from tests.support.people import OWNER, SHARED_ACCOUNT

PLENTY = 10**9
SERVED = CLUSTER | {
    "policy": {"lookback": "7d", "express_gpus": 8},
    "notices": {"chat": {"url_file": "/no/such/file"}},
    "limits": {"request_rate": PLENTY, "request_burst": PLENTY},
}
CHECKS = (
    *("not_a_server_error", "status_code_conformance", "content_type_conformance"),
    *("response_headers_conformance", "response_schema_conformance"),
)
_ROOT = Path(__file__).parents[2]
# What a database or Python may choke on. Schemathesis sends only strict JSON, so some of these it never could.
_AWKWARD = {
    "string": ["", "a\0b", "\ud800", "\udcff", "²", "%_\\", "9" * 5000, "x" * 20_000],
    "integer": [0, -1, 2**31, 2**53 - 1, 2**63, -(2**63) - 1, 10**400],
    "number": [0, -1, 5e-324, 1e11, 1e15, 1e308, -1e308, 10**400, math.inf, math.nan],
}


class Fuzzing:
    def __init__(self, server: PaperServer) -> None:
        self._server = server
        server.owner.post(f"/users/{OWNER}", json=SHARED_ACCOUNT).raise_for_status()
        self.tokens = {"operator": server.home.token(), "user": server.add_user(USER, manages=["a"])}
        [self._token_id] = [each["id"] for each in server.owner.get(f"/tokens?user={USER}").json()["tokens"]]
        config = {"cluster": SERVED, "file": server.file}
        self._sample_arguments = [server.url, *self.tokens.values(), config, SHARED_ACCOUNT]
        self.statuses = Counter[tuple[str, int]]()  # how often each operation has given each
        self.document = server.owner.get("/openapi.json").json()
        self.operations = [
            (method.upper(), path.removeprefix("/api/v1"), operation)
            for path, by_method in self.document["paths"].items()
            for method, operation in by_method.items()
        ]

    def never_accepted(self) -> set[str]:
        """The operations that no request has got all the way through."""
        names = {operation["operationId"] for *_, operation in self.operations}
        return names - {name for name, status in self.statuses if status < 300}

    def run_schemathesis(
        self, role: str, seed: int, examples: int, phases: str, mode: str = "all"
    ) -> subprocess.CompletedProcess:
        """It contacts only the server: the document is a file, it follows no redirect, and it is given no proxy."""
        folder = self._server.home.path
        (folder / "openapi.json").write_text(json.dumps(self.document))
        run = {"samples": self._sample_arguments, "seed": seed, "user": USER, "token_id": self._token_id}
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")} | {
            "PYTHONPATH": str(_ROOT),
            "HYPOTHESIS_STORAGE_DIRECTORY": str(_ROOT / ".hypothesis"),  # its tables of Unicode take seconds to make
            "SCHEMATHESIS_HOOKS": "tests.support.api_hooks",
            "ROTA_FUZZING": json.dumps(run),
        }
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", f"--url={self._server.url}"),
            *(f"--header=Authorization: Bearer {self.tokens[role]}", f"--checks={','.join(CHECKS)}"),
            *(f"--seed={seed}", f"--max-examples={examples}", f"--phases={phases}", f"--mode={mode}"),
            *("--max-redirects=0", "--request-timeout=60", "--generation-database=none", "--no-shrink"),
            *("--generation-with-security-parameters=false", "--suppress-health-check=all", "--warnings=off"),
        ]
        (answers := folder / "answers").write_text("")  # the hooks add to it
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        self.statuses.update((name, int(status)) for name, status in map(str.split, answers.read_text().splitlines()))
        return done

    def try_awkward_values(self, role: str, seed: int, share: float = 1.0) -> list[str]:
        """Puts each in each place of a good request, changes first so that the reads meet them. Lists the faults."""
        faults, chance = [], random.Random(seed)
        with closing(Samples(*self._sample_arguments)) as samples, self._server.http(self.tokens[role]) as http:
            for method, path, operation in sorted(self.operations, key=lambda each: each[0] == "GET"):
                name = operation["operationId"]
                names = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "path"]
                for number, (places, query, fields) in enumerate(self._changes(operation, samples.body(name))):
                    if number and chance.random() >= share:
                        continue
                    places = {key: _in_address(each) for key, each in (samples.places(name, names) | places).items()}
                    address = f"{path.format(**places)}?{urlencode(query, errors='surrogatepass')}"
                    body = json.dumps(samples.body(name) | fields) if "requestBody" in operation else None
                    answer = http.request(method, address, content=body)
                    self.statuses[name, answer.status_code] += 1
                    if answer.is_server_error:
                        faults.append(f"{answer.status_code} {method} {address[:120]} {ascii(fields)[:200]}")
                    elif method == "POST" and answer.is_success:
                        samples.after_change(name, answer.content)
        return faults

    def _changes(self, operation: dict, sample: dict) -> Iterator[tuple[dict, dict, dict]]:
        """To the path, the query and the body. The first is none."""
        yield {}, {}, {}
        for parameter in operation.get("parameters", ()):
            for value in self._values(parameter["schema"]):
                change = {parameter["name"]: value[0] if isinstance(value, list) else value}
                if parameter["in"] != "header":
                    yield (change, {}, {}) if parameter["in"] == "path" else ({}, change, {})
        if body := operation.get("requestBody"):
            yield from (({}, {}, each) for each in self._values(body["content"]["application/json"]["schema"]))
        if "cluster" in sample:
            yield from (({}, {}, {"cluster": each}) for each in _spoiled(sample["cluster"]))

    def _values(self, schema: dict) -> Iterator[object]:
        name = schema.get("$ref", "").rpartition("/")[2]
        schema = self.document["components"]["schemas"][name] if name else schema
        yield from _AWKWARD.get(schema.get("type"), ())
        for choice in schema.get("anyOf", ()):
            yield from self._values(choice)
        if "items" in schema:
            yield from ([each] for each in self._values(schema["items"]))
        for field, inner in schema.get("properties", {}).items():
            yield from (PARTS.get(name, {}) | {field: each} for each in self._values(inner))
        if isinstance(inner := schema.get("additionalProperties"), dict):
            yield from ({"1": each} for each in self._values(inner))
            yield from ({each: "1"} for each in _AWKWARD["string"])


@contextmanager
def fuzzing(folder: Path, database: Database | None = None) -> Iterator[Fuzzing]:
    with PaperServer(folder, SERVED, database) as server:
        yield Fuzzing(server)


def _spoiled(data: object) -> Iterator[object]:
    """For a cluster file, which has no schema."""
    if isinstance(data, dict):
        for key, inner in data.items():
            yield from (data | {key: each} for each in _spoiled(inner))
        yield from (data | {each: next(iter(data.values()))} for each in _AWKWARD["string"][:4])
    elif isinstance(data, list):
        yield from ([each, *data[1:]] for each in _spoiled(data[0]))
    else:
        yield from _AWKWARD["string" if isinstance(data, str) else "number"]


def _in_address(value: object) -> str:
    return quote(str(value), safe="", errors="surrogatepass")
