"""A damaged history is refused with a message, or gives a scenario that the simulator takes.

For a longer run: FUZZ_ROUNDS=3000 pytest tests/importing/test_job_fuzz.py
"""

import json
import os
import random
import re

import pytest

from rota._errors import InputError
from rota._simulator.trial import Trial
from tests.importing.job_readers.test_job_tables import SWF
from tests.importing.job_readers.test_sacct import USUAL, json_job, listing
from tests.importing.test_history import JOBS
from tests.support.histories import imported

SEEDS = {
    "text": ("sacct", listing({}, {"JobID": "2", "JobName": "a|\nb"}, columns=(*USUAL, "JobName", "Elapsed"))),
    "json": ("sacct", json.dumps({"jobs": [json_job(21.08), json_job(25.11, array={})], "errors": [{"error": "x"}]})),
    "csv": ("csv", JOBS),
    "swf": ("swf", SWF),
}
SCRAPS = [
    *'|,;"\n\t/.:=-+#{}[] ²٣\x1b',
    *("", "0", "-1", "1e400", "nan", "NaN", "null", "true", "[]", "{}", "[[]]", "9" * 30, "4000", "0.0001", "2K"),
    *("9999-12-31T23:59:59", "0001-01-01", "2026-03-02T09:00:00+02:00", "Unknown", '"\\ud800"', "x" * 300),
]


@pytest.mark.parametrize("name", SEEDS)
def test_no_damage_causes_a_crash(tmp_path, name):
    kind, text = SEEDS[name]
    draw, accepted = random.Random(name), 0
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "40"))):
        parts = re.findall(r'"\w*"|[\w:.-]+|\W', text)
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(parts))
            parts[at : at + draw.randint(0, 1)] = [draw.choice(draw.choice([SCRAPS, SCRAPS, parts]))]
        try:
            scenario = imported(tmp_path, kind, "".join(parts), timezone="Asia/Tokyo").scenario
        except InputError:
            assert not (tmp_path / "out").exists(), "".join(parts)  # so it was not the scenario that was refused
        else:
            Trial(scenario)
            accepted += 1
    assert accepted
