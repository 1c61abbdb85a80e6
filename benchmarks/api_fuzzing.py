"""Looks for server errors, and for answers that the OpenAPI document does not describe, in every operation.

python benchmarks/api_fuzzing.py [--seed 1] [--examples 10] [--postgres]

The server is the real API on loopback, with an executor that runs no job and a courier that sends nothing.
"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from rota._store.databases.opening import Database
from rota._store.databases.postgres import Postgres
from tests.support.api_fuzzing import fuzzing
from tests.support.postgres import PostgresServer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--examples", type=int, default=10, help="for each operation, beyond the boundary values")
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    asked = parser.parse_args()
    with ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer()) if asked.postgres else None
        passed = [_try_as(role, postgres and Postgres(postgres.new_database()), asked) for role in ("operator", "user")]
    return int(not all(passed))


def _try_as(role: str, database: Database | None, asked: argparse.Namespace) -> bool:
    with TemporaryDirectory() as folder, fuzzing(Path(folder), database) as api:
        faults = api.try_awkward_values(role, asked.seed)
        awkward = api.statuses.total()
        done = api.run_schemathesis(role, asked.seed, asked.examples, "coverage,fuzzing")
    print(*faults, *([done.stdout, done.stderr] if done.returncode else []), sep="\n", end="\n" * bool(faults))
    accepted, failed = (sum(n for (_, status), n in api.statuses.items() if status // 100 == kind) for kind in (2, 5))
    print(
        f"As {role}: {len(api.operations)} operations; {api.statuses.total() - awkward:,} requests from Schemathesis "
        f"and {awkward:,} with awkward values; {accepted:,} accepted; {failed} server errors (bar 0)\n"
        f"  never accepted: {', '.join(sorted(api.never_accepted())) or 'none'}",
        flush=True,
    )
    return not (faults or done.returncode)


if __name__ == "__main__":
    sys.exit(main())
