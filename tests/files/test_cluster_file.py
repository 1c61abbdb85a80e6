import dataclasses
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_from_document, cluster_to_dict
from rota._files.overrides import apply_overrides
from rota._files.settings import read_settings, settings_to_dict
from rota._files.yaml_reader import from_data, read_yaml
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.scenario import SimulationSettings
from rota._model.settings import Count, Fraction, PolicySettings, Ratio
from rota._model.units import DAY, HOUR, MINUTE

ONE_NODE = "nodes: [{names: a, gpus: 8, gpu_type: H100}]\n"
LAB = """\
version: 1
name: lab
topology: [pod, rack]
nodes:
  - &pool
    names: gpu-[1-2]
    gpus: 8
    gpu_type: H100
    cpus: 96
    memory: 1.5T
    labels: {pod: no, rack: 007}
  - {<<: *pool, names: [old], gpu_type: V100, labels: {}}
budgets:
  language:
    share: 60
    children:
      pretrain: {share: 70, users: {ann: 2, bob: {share: 0.5}}}
      v1.5: 30
  guests: 0
gpu_weights: {V100: 0.25}
policy: {lookback: 3d}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, *overrides):
        (tmp_path / "cluster.yaml").write_text(text, encoding="utf-8")
        return cluster_from_document(apply_overrides(read_yaml("cluster.yaml"), overrides))

    return read


@pytest.fixture
def refusal(read):
    def refusal(text, *overrides):
        with pytest.raises(InputError) as caught:
            read(text, *overrides)
        return str(caught.value)

    return refusal


def test_every_key_reaches_the_model(read):
    like = NodeSpec("", 8, "H100", 96, 3 << 39, {"pod": "no", "rack": "007"})
    projects = (BudgetSpec("pretrain", 70, user_shares={"ann": 2, "bob": 0.5}), BudgetSpec("v1.5", 30))
    assert read(LAB) == ClusterSpec(
        name="lab",
        nodes=(
            dataclasses.replace(like, name="gpu-1"),
            dataclasses.replace(like, name="gpu-2"),
            dataclasses.replace(like, name="old", gpu_type="V100", labels={}),
        ),
        budgets=(BudgetSpec("language", 60, projects), BudgetSpec("guests", 0)),
        topology=("pod", "rack"),
        gpu_weights={"V100": 0.25},
        policy=PolicySettings(lookback=3 * DAY),
    )


def test_nodes_alone_make_a_cluster_with_one_project(read):
    cluster = read(ONE_NODE)
    assert (cluster.project_shares(), cluster.policy) == ({"default": 1}, PolicySettings())


def test_the_simulation_part_is_ignored(read):
    assert read(ONE_NODE + "simulation: {until: never}") == read(ONE_NODE)


@pytest.mark.parametrize(
    ("pools", "expected"),
    [
        ("", "nodes: at least one pool is needed"),
        ("{gpus: 8}", "nodes[0].names: a name or a range is needed"),
        ("{names: a}", "nodes[0].gpus: a value is needed"),
        ("{names: a, gpu: 8}", "unknown key 'gpu'. Did you mean 'gpus'?"),
        ("{names: a, gpus: -1}", "'-1' is negative"),
        ("{names: a, gpus: 1.5}", "'1.5' is not a whole number"),
        ("{names: a, gpus: 9223372036854775808}", "more than the limit of 1,024"),
        ("{names: a, gpus: 1, cpus: 0}", "'0' is less than 1"),
        ("{names: a, gpus: 1, memory: 512}", "Write it with a unit"),
        ("{names: a, gpus: 1, memory: 5000T}", "The limit is 1024T"),
        ("{names: a, gpus: 1, labels: {rack: [1]}}", "labels.rack: expected a single value"),
        ("{names: 'a[1-3]', gpus: 1}, {names: a2, gpus: 1}", "the node 'a2' is already in nodes[0].names"),
    ],
)
def test_a_bad_pool_is_refused_with_the_cause(refusal, pools, expected):
    assert expected in refusal(f"nodes: [{pools}]")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("version: 2\nqueues: []", "this file has version 2, but this Rota reads 1"),
        ("budget: {a: 1}", "unknown key 'budget'. Did you mean 'budgets'?"),
        ("topology: [rack, rack]", "the level 'rack' appears twice"),
        ("topology: pod, rack", "Write several levels as a list"),
        ("budgets: [a, b]", "expected keys with values"),
        ("budgets: {a/b: 1}", "'a/b' has a slash"),
        ("budgets: {'': 1}", "a name cannot be empty"),
        ("budgets: {a: 1, ' a': 1}", "'a' appears twice"),
        ("budgets: {a: {children: {b: 1}}}", "budgets.a.share: a share is needed"),
        ("budgets: {a: 1, children: {b: 1}}", "Indent it under its budget"),
        ("budgets: {a: -1}", "'-1' is negative"),
        ("budgets: {a: .nan}", "'.nan' is not a number"),
        ("budgets: {a: 1e400}", "more than the limit"),
        ("budgets: {a: 50%}", "shares are relative"),
        ("budgets: {a: '0,5'}", "Write decimals with a point"),
        ("budgets: {a: {share: 1, children: {b: 1}, users: {ann: 1}}}", "only a project"),
        ("gpu_weights: {h100: 2}", "no node has the GPU type 'h100'. Did you mean 'H100'?"),
        ("gpu_weights: {H100: 0}", "'0' is less than 0.01"),
        ("policy: {lookbak: 3d}", "Did you mean 'lookback'?"),
        ("policy: {lookback: 7}", "'7' has no unit"),
        ("policy: {lookback: 0s}", "must be above 0"),
        ("policy: {default_min_runtime: 9h}", "9h is above max_min_runtime, which is 8h"),
    ],
)
def test_a_bad_part_is_refused_with_its_line_and_the_cause(refusal, line, expected):
    message = refusal(ONE_NODE + line)
    assert message.startswith("cluster.yaml, line 2: ")
    assert expected in message


def test_budgets_nested_without_end_through_aliases_are_refused(refusal):
    chain = "".join(f"  b{n}: &b{n} {{share: 1, children: {{x: *b{n - 1}}}}}\n" for n in range(1, 500))
    assert "deeper than the limit of 30 levels" in refusal(f"{ONE_NODE}budgets:\n  b0: &b0 1\n{chain}")


def test_a_default_follows_its_cap_down(read):
    policy = read(ONE_NODE + "policy: {max_min_runtime: 10m, max_grace: 0}").policy
    assert (policy.default_min_runtime, policy.default_grace) == (10 * MINUTE, 0)


def test_a_cap_set_below_an_explicit_default_names_both_places(refusal):
    assert refusal(ONE_NODE + "policy: {default_grace: 5m}", "policy.max_grace=1m") == (
        "cluster.yaml, line 2: policy.default_grace: 5m is above max_grace, which is 1m (--set policy.max_grace=1m)."
    )


def test_overrides_change_settings_and_the_last_one_wins(read):
    cluster = read(LAB, "policy.lookback=1d", "policy.lookback = 2h", "name=trial", "gpu_weights.H100=2")
    assert (cluster.policy.lookback, cluster.name) == (2 * HOUR, "trial")
    assert cluster.gpu_weights == {"V100": 0.25, "H100": 2}
    assert read(LAB, "policy.lookback=null").policy == PolicySettings()


def test_overrides_reach_shares_in_either_form(read):
    overrides = ["budgets.language=1", "budgets.guests.share=1", "budgets.language/v1.5.share=70"]
    shares = read(LAB, *overrides).project_shares()
    assert shares == {"language/pretrain": 0.25, "language/v1.5": 0.25, "guests": 0.5}


def test_an_override_gives_a_user_a_share(read):
    assert read(ONE_NODE, "budgets.default.users.a.b=3").budgets[0].user_shares == {"a.b": 3}


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("policy.lookback", "a key and a value are needed"),
        ("policy.lookback=", "a key and a value are needed"),
        ("policy.lookback=3", "'3' has no unit"),
        ("policy.lokback=3d", "Did you mean 'policy.lookback'?"),
        ("lookback=3d", "Did you mean 'policy.lookback'?"),
        ("simulation.untl=3d", "Did you mean 'simulation.until'?"),
        ("budgets.langage.share=1", "Did you mean 'budgets.language.share'?"),
        ("budgets.language.pretrain.share=1", "Did you mean 'budgets.language/pretrain.share'?"),
        ("budgets.guests.share=-1", "'-1' is negative"),
        ("budgets.language.users.ann=1", "only a project"),
        ("nodes.gpus=4", "is not a key that can be set"),
    ],
)
def test_a_bad_override_is_named_in_its_error(refusal, override, expected):
    message = refusal(LAB, override)
    assert message.startswith(f"--set {override}: ")
    assert expected in message


@dataclasses.dataclass(frozen=True)
class Dials:
    part: Fraction = 0.5
    limit: Ratio = 1.0
    tries: Count | None = None
    eager: bool = False


def test_a_settings_mark_says_how_it_is_written():
    def read(**values):
        return read_settings(from_data(values, "data"), Dials)

    assert read(part="1.1%", limit="125 %", tries=3, eager="yes") == Dials(0.011, 1.25, 3, True)
    with pytest.raises(InputError, match="'5' is above 100%"):
        read(part=5)


@pytest.mark.parametrize("defaults", [PolicySettings(), SimulationSettings(), Dials()], ids=type)
def test_every_setting_can_be_written_and_read_back(defaults):
    assert read_settings(from_data(settings_to_dict(defaults), "data"), type(defaults)) == defaults


def test_a_cluster_is_written_back_in_pools(read):
    cluster = read(LAB)
    data = cluster_to_dict(cluster)
    assert [pool["names"] for pool in data["nodes"]] == ["gpu-[1-2]", "old"]
    assert read(yaml.safe_dump(data, sort_keys=False)) == cluster


names = st.sampled_from(["a", "007", "1e5", "no", "null", "share", "children", "é x"])
shares = st.floats(0, 1e9)
nodes = st.builds(
    NodeSpec,
    name=st.integers(0, 12).map("n{}".format),
    gpus=st.integers(0, 1),
    gpu_type=st.sampled_from(["", "H100"]),
    cpus=st.none() | st.just(4),
    memory=st.none() | st.integers(1, 1 << 50),
    labels=st.dictionaries(names, names, max_size=1),
)


def distinct(items):
    return st.lists(items, min_size=1, max_size=4, unique_by=lambda item: item.name).map(tuple)


budgets = st.recursive(
    st.builds(BudgetSpec, names, shares, st.just(()), st.dictionaries(names, shares, max_size=2)),
    lambda inner: st.builds(BudgetSpec, names, shares, distinct(inner)),
    max_leaves=5,
)
policies = st.builds(PolicySettings, lookback=st.integers(1, 10**12).map(lambda ms: ms / 1000))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.builds(ClusterSpec, names, distinct(nodes), distinct(budgets), policy=policies))
def test_any_cluster_survives_being_stored_as_json(cluster):
    assert cluster_from_dict(json.loads(json.dumps(cluster_to_dict(cluster)))) == cluster
