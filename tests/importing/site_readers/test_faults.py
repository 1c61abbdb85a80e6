import json
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._files.scenario import read_scenario
from rota._import.findings import Findings
from rota._import.site_readers.fault_log import read_fault_log
from tests.support.reference import SAMPLES, needs
from tests.support.sites import Site, sacct, skipped

NODES = "NodeName=n[1-2] Gres=gpu:8\n"
EVENTS = """\
Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
c||2026-03-01T00:00:00|Unknown||Cluster Registered TRES|
c|n1|2026-03-01T00:00:00|2026-03-01T01:00:00|DOWN|old|root(0)
c|n1|2026-03-02T00:00:00|2026-03-02T02:00:00|DOWN*|"Not" responding | again|slurm(64030)
c|n2|2026-03-02T03:00:00|Unknown|IDLE+DRAIN|ECC|root(0)
c|n2|2026-03-02T02:00:00|2026-03-02T03:00:00|IDLE+POWERED_DOWN|saving|root(0)
c|gone|2026-03-02T03:00:00|Unknown|DOWN|retired|root(0)
"""


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("order", list(permutations(["sacct", "nodes", "faults"])))
def test_slurms_events_land_on_the_jobs_clock_in_any_order(site, order):
    for kind in order:
        text = {"sacct": sacct(("a", 1, 1, 1, 2)), "nodes": NODES, "faults": EVENTS}[kind]
        site.add(kind, text, **({"timezone": "Asia/Tokyo"} if kind == "sacct" else {}))
    assert site.rows("faults.csv") == ["n1,0,3600,down", f"n2,7200,{7200 + 365 * 86400},drain"]
    assert len(read_scenario(site.folder).faults) == 2


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["007", "no"]), st.integers(0, 50), st.integers(0, 9)), min_size=1))
def test_spans_and_events_give_the_same_faults(tmp_path_factory, faults):
    events = [
        {"host": node, "time": time, "event": event, "fault_id": number}
        for number, (node, start, length) in enumerate(faults)
        for time, event in ((start, "down"), (start + length, "up"))
    ]
    path = tmp_path_factory.getbasetemp() / "faults.txt"
    for text in (
        "Node;Start;End\n" + "".join(f"{node};{start},0;{start + length}\n" for node, start, length in faults),
        "node,from,duration\n" + "".join(f"{node},{start}m,{length}\n" for node, start, length in faults),
        json.dumps({"events": events}),
        "\n".join(map(json.dumps, events)),
    ):
        path.write_text(text)
        found = read_fault_log(path, Findings("faults", ""), 60).faults
        assert sorted((f.node, f.start / 60, (f.until - f.start) / 60) for f in found) == sorted(faults)


def test_another_clusters_log_is_dealt_to_known_nodes_only_when_asked(site):
    site.add("nodes", NODES)
    text = "node,from,until\nx,1,2\ny,3,4\n"
    assert skipped(site.add("faults", text)) == ["x", "y"]
    assert not (site.folder / "faults.csv").exists()
    site.add("faults", text, scatter=True)
    assert sorted(row.split(",")[0] for row in site.rows("faults.csv")) == ["n1", "n2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("node,from,until\na,03/04/2026,04/04/2026\n", "line 2, column from: '03/04/2026' is ambiguous"),
        ("node,from,until\na,1,2026-01-01\n", "one form"),
        ("node,from,until\na,1772409600000,1772409700000\n", "--time-unit ms"),
        ('[{"node": "a", "time": 1, "event": "odd"}]', "record 1, key 'event': 'odd'"),
        ("node,from,until\na,46085.042,46086.5\n", "spreadsheet's dates"),
        ("node,reason\na,b\n", "lacks a column"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(site, text, cause):
    with pytest.raises(InputError, match=cause):
        site.add("faults", text)


@needs(SAMPLES)
def test_the_infinitehbd_trace_is_in_days(site):
    findings = site.add("faults", SAMPLES.parent / "traces" / "infinitehbd_faults.json")
    assert list(findings["read"].values()) == [584, 231, 584]
    assert float(site.rows("faults.csv")[0].split(",")[1]) == pytest.approx(3.8955 * 86400)
