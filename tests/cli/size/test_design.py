"""`rota size design` and `rota size fabric`, and the files that they write."""

import csv
import html
import json
import re
import shlex
from pathlib import Path

import pytest

from rota._files.cluster_file import read_cluster
from tests.support.browser import needs_chromium, opened
from tests.support.traces import simulated

EXAMPLES = Path(__file__).parents[3] / "examples" / "sizing"
NEEDS = """\
name: "</script><i>lab"
model: llama3-8b
training: {tokens: 200B, within: 7d, seq: 4096, global_batch: 256, layout: {tp: 1, pp: 1, micro_batch: 1}}
hardware: {gpu: H100}
site: {rack_power: 35kW}
"""
DESIGN = "design needs.yaml --out out"


@pytest.fixture(autouse=True)
def needs(tmp_path):
    (path := tmp_path / "needs.yaml").write_text(NEEDS)
    return path


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_fabric_counts_for_a_switch_of_the_catalogue(size):
    fabric = size("fabric --nodes 144 --switch Q3400 --growth 2x --json")
    assert (fabric["leaves"], fabric["spines"], fabric["node_cables"]) == (32, 18, 1152)
    assert "48 of its 64 ports" in size("fabric --nodes 96 --ports 64 --oversubscription 3:1")
    assert "--nodes" in size("fabric --nodes 0 --ports 64", status=2)


def test_the_examples_are_designed_and_priced(size):
    for name in ("training", "inference"):
        found = size(f"design {EXAMPLES}/{name}.yaml --prices {EXAMPLES}/prices.csv --json")
        assert found["design"]["rate"] >= found["target_rate"]
        assert found["bill"]["total"] == sum(line["price"] for line in found["bill"]["lines"])


@pytest.mark.parametrize(
    "text",
    [
        NEEDS.replace("H100", "H100, growth: 8x"),
        NEEDS.replace("H100", "GB200").replace("35kW", "130kW").replace("7d", "1d"),
        NEEDS.replace("H100", "GB200").replace("35kW", "130kW").replace("256", "4608").replace("7d", "30d"),
        "model: llama3-8b\ninference: {prompt: 900, output: 90, requests_per_second: 200}\nhardware: {gpu: H100}",
    ],
    ids=["two tiers", "NVL72", "one rack with little traffic", "replicas"],
)
def test_the_simulator_starts_the_workload_at_once_on_the_designed_cluster(size, needs, tmp_path, text):
    needs.write_text(text)
    found = size(f"{DESIGN} --json")["design"]
    cluster = read_cluster(tmp_path / "out" / "cluster.yaml")
    assert [node.gpus for node in cluster.nodes] == [found["gpus_per_node"]] * found["nodes"]
    if found["nodes_per_rack"]:
        assert sum(node.labels["rack"] == "rack-1" for node in cluster.nodes) == found["nodes_per_rack"]
    attempts = list(simulated(tmp_path / "out").measured_attempts())
    assert [(each.start, each.outcome) for each in attempts] == [(0, "completed")] * len(
        rows(tmp_path / "out/jobs.csv")
    )


def test_a_filled_in_bill_is_a_price_list_and_a_partial_one_gives_no_total(size, tmp_path):
    assert "less hardware" in size(DESIGN)
    bill = rows(tmp_path / "out" / "bom.csv")
    assert {row["unit_price"] + row["price"] + row["lead_time"] for row in bill} == {""}

    def priced(lines):
        with (tmp_path / "prices.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(bill[0]))
            writer.writeheader()
            writer.writerows(row | {"unit_price": "2.5", "currency": "=A1", "lead_time": "2 weeks"} for row in lines)
        return size(f"{DESIGN} --prices prices.csv")

    assert f"There is no total, as your list has no price for {bill[0]['item']}." in priced(bill[1:])
    assert f"it costs {2.5 * sum(int(row['quantity']) for row in bill):,.2f}" in priced(bill)
    assert {(row["currency"], row["lead_time"]) for row in rows(tmp_path / "out" / "bom.csv")} == {("'=A1", "14d")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,unit_price,currency\nrack,1,EUR\nstorage,1,USD", "line 3: it is in 'USD', and line 2 in 'EUR'"),
        ("item,unit_price\nrack,1\nRack,2", "already on line 2"),
        ("item,lead_time\nrack,6", "has no unit"),
        ('item,unit_price\nrack,"$4,000.00"\nstorage,€5', "another currency"),
        ("item,unit_price\nrack,-1", "negative"),
        ("item,price\nrack,1", "Did you mean 'unit_price'"),
        ("item,currency\nrack,EUR", "gives no price"),
    ],
)
def test_a_wrong_price_list_is_refused_before_anything_is_written(size, tmp_path, text, message):
    (tmp_path / "prices.csv").write_text(text)
    assert message in size(f"{DESIGN} --prices prices.csv", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("text", ['item,unit_price\nrack,"$4,000.50"', "Item;Unit price\r\nRack;4.000,50"])
def test_prices_are_read_as_spreadsheets_save_them(size, tmp_path, text):
    (tmp_path / "prices.csv").write_text(text)
    assert size("design needs.yaml --prices prices.csv --json")["bill"]["lines"][-1]["unit_price"] == 4000.5


def test_a_file_that_a_person_wrote_is_kept(size, tmp_path):
    (mine := tmp_path / "out" / "cluster.yaml").parent.mkdir()
    mine.write_text("name: mine\n")
    size(DESIGN)
    assert mine.read_text() == "name: mine\n"
    assert read_cluster(tmp_path / "out" / "cluster-new.yaml").nodes


def test_an_edit_to_the_file_that_went_beside_is_kept_too(size, tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in ("bom.csv", "bom-new.csv"):
        (out / name).write_text("my prices\n")
    size(DESIGN)
    assert [(out / name).read_text() for name in ("bom.csv", "bom-new.csv")] == ["my prices\n"] * 2
    assert rows(out / "bom-new-2.csv")[0]["item"].startswith("H100")


def test_unmet_needs_exit_with_1_and_still_give_the_nearest_design(size, needs, tmp_path):
    needs.write_text(NEEDS.replace("H100", "H100, nodes: 2"))
    size(DESIGN, status=1)
    found = json.loads((tmp_path / "out" / "design.json").read_text())
    assert (found["met"], list(found["nearest"]), found["design"]["nodes"]) == (False, ["training.within"], 2)


def test_the_checklists_commands_calibrate_the_design(size):
    found = size("design needs.yaml --json")
    commands = [command for check in found["checklist"] for command in check["commands"]]
    pilot, again = (command.removeprefix("rota size ") for command in commands if command.startswith("rota size"))
    words = [word for word in shlex.split(pilot) if not word.endswith(".txt")]
    size(shlex.join(words).replace("SECONDS", "14", 1).replace("SECONDS", "7.2"))
    assert size(f"{again} --json")["design"]["nodes"] > found["design"]["nodes"]


@needs_chromium
def test_the_page_draws_a_curve_for_each_class_and_keeps_names_as_text(size, tmp_path):
    size(DESIGN)
    with opened(tmp_path / "out" / "design.html") as shown:
        page = shown.wait_for_selector("body[data-drawn]").inner_html()
    assert html.unescape(re.search("<h1>(.*?) <span>", page)[1]) == "</script><i>lab"
    key = re.search('id="key">(.*?)</ul>', page)[1]
    assert all(name in key for name in ("ordinary Ethernet", "RoCE", "InfiniBand", "target"))
