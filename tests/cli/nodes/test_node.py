import json


def test_json_may_be_asked_for_before_or_after_a_node_command(lab):
    plan = "maintenance", "plan", "n1", "--in", "7d", "--for", "1h"
    window = json.loads(lab("node", "--json", *plan).stdout)
    assert lab.json("node", "maintenance", "cancel", window["id"])["nodes"] == ["n1"]
    assert [node["name"] for node in json.loads(lab("node", "--json", "n2").stdout)] == ["n2"]
