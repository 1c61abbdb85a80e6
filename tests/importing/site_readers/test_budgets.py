import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._import.findings import Findings
from rota._import.site_readers.associations import read_associations
from rota._import.site_readers.budget_tree import budgets_from
from rota._model.cluster import ClusterSpec
from tests.support.reference import SAMPLES, needs
from tests.support.sites import Site, sacct, skipped

TREE = "Account|ParentName|User|Share\nroot|||1\nlab|root||3\na|lab||1\na||ann|2\nb|lab||2\nother|root||1\n"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def forms(accounts):
    """Each way that Slurm prints a tree. An account is its depth, name, parent, share and users."""
    rows = [
        row
        for depth, name, parent, share, users in accounts
        for row in [(depth, name, parent, "", share), *((depth + 1, name, "", *user) for user in users.items())]
    ]
    dump = "".join(
        f"Parent - '{name}'\nUser - '{user}':Fairshare={share}\n"
        if user
        else f"Parent - '{parent}'\nAccount - '{name}':Description='it's a:Fairshare=9 b':Fairshare={share}\n"
        for _, name, parent, user, share in rows
    )
    keys = ("account", "parent_account", "user", "shares_raw")
    return [
        dump,
        "Account|ParentName|User|Share|\n" + "".join("|".join(map(str, row[1:])) + "|\n" for row in rows),
        "Account|User|RawShares|FairShare\nroot|||\n"
        + "".join(f"{' ' * d}{n}|{u}|{s}|0.5\n" for d, n, _, u, s in rows),
        "Account;User;RawShares\nroot;;\n" + "".join(f"{' ' * d}{n};{u};{s}\n" for d, n, _, u, s in rows),
        f"{'Account':20} User RawShares\n{'-' * 20} ---- ---------\nroot\n"
        + "".join(f"{' ' * d + n:20} {u:>4} {s:>9}\n" for d, n, _, u, s in rows),
        f"{'Account':>9} Par Name User Share\n--------- -------- ---- -----\n"
        + "".join(f"{n:>9} {p:>8} {u:>4} {s:>5}\n" for _, n, p, u, s in rows),
        json.dumps({"associations": [dict(zip(keys, row[1:], strict=True)) for row in rows]}),
    ]


@st.composite
def trees(draw):
    accounts, path = [], ["root"]
    for number in range(draw(st.integers(1, 7))):
        path = [*path[: draw(st.integers(1, len(path)))], f"00{number}"]
        users = draw(st.dictionaries(st.sampled_from(["no", "1e5", "bo"]), st.integers(1, 99)))
        accounts.append((len(path) - 1, path[-1], path[-2], draw(st.integers(1, 999)), users))
    return accounts


@settings(derandomize=True, max_examples=40, deadline=None)
@given(trees())
def test_every_form_gives_each_account_the_part_that_slurm_does(tmp_path_factory, accounts):
    inside = {name: sum(users.values()) for _, name, _, _, users in accounts} | {"root": 0}
    for _, _, parent, share, _ in accounts:
        inside[parent] += share
    expected = {"root": 1.0}
    for _, name, parent, share, _ in accounts:
        expected[name] = expected[parent] * share / inside[parent]
    path, findings = tmp_path_factory.getbasetemp() / "tree.txt", Findings("budgets", "")
    for text in forms(accounts):
        path.write_text(text)
        cluster = ClusterSpec("", (), budgets_from(path, read_associations(path, findings), findings))
        parts = {budget.name: part for _, budget, part in reversed(list(cluster.walk_budgets()))}
        users = {budget.name: budget.user_shares for _, budget, _ in cluster.walk_budgets() if budget.user_shares}
        assert {"root": 1.0} | parts == pytest.approx(expected)
        assert users == {name: users for _, name, _, _, users in accounts if users}


@pytest.mark.parametrize("parent", ["parent", "2147483647"])
def test_the_children_of_an_account_with_its_parents_share_compete_with_its_siblings(site, parent):
    site.add("budgets", TREE.replace("lab|root||3", f"lab|root||{parent}") + f"b||x|{parent}\nb||y|{parent}\n")
    assert site.cluster.project_shares() == {"lab/a": 0.25, "lab/b": 0.5, "other": 0.25}
    assert site.cluster.budgets[0].children[1].user_shares == {"x": 1, "y": 1}


@pytest.mark.parametrize("order", [("sacct", "budgets"), ("budgets", "sacct")])
def test_jobs_find_their_accounts_whichever_is_imported_first(site, order):
    for kind in order:
        site.add(kind, TREE if kind == "budgets" else sacct(("b", 1, 0, 0, 1), ("lab", 1, 1, 1, 2)))
    assert [row.split(",")[2] for row in site.rows("jobs.csv")] == ["lab/b", "lab/lab"]


def test_shares_can_follow_past_use(site):
    site.add("budgets", TREE)
    site.add("sacct", sacct(("a", 1, 0, 0, 1), ("b", 3, 0, 0, 1)))
    site.add("budgets", None, by_use=True)
    assert site.cluster.project_shares() == {"a": 0.25, "b": 0.75}


def test_a_spreadsheets_total_is_no_team(site):
    site.add("budgets", "Team,Share\na,1\nb,3\nTotal,4\n")
    assert site.cluster.project_shares() == {"a": 0.25, "b": 0.75}


def test_limits_are_reported(site):
    findings = site.add("budgets", "Account - 'a':GrpTRES=cpu=8,gres/gpu:a100=1:Fairshare=4000000000:MaxJobs=2\n")
    assert [entry["reason"].split()[2] for entry in findings["skipped"]] == ["GrpTRES,", "MaxJobs,"]
    assert skipped(findings) == ["a", "a"]


def test_one_of_several_clusters_must_be_picked(site):
    text = "Cluster|Account|Share\nx|a|1\ny|b|1\n"
    with pytest.raises(InputError, match="several clusters"):
        site.add("budgets", text)
    site.add("budgets", text, cluster="Y")
    assert site.cluster.project_shares() == {"b": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "   Account Share\n---------- -----\nlong-name+     1\n",
            "line 3, column Account: 'long-name\\+' is cut short",
        ),
        ("Account|Share\na|x\nb|-1\n", "(?s)line 2, column Share: 'x'.*line 3"),
        ("Account|ParentName|Share\na|b|1\nb|a|1\n", "circle"),
        ("Account|Share\na|1\na|2\n", "line 3: the account 'a' appears twice"),
        ("Account|User\na|b\n", "no column of shares"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(site, text, cause):
    with pytest.raises(InputError, match=cause):
        site.add("budgets", text)
    assert not site.folder.exists()


@needs(SAMPLES)
@pytest.mark.parametrize(
    ("sample", "shares"),
    [
        ("sacctmgr/dump_lines_grptres_gpu.cfg", {"lab1": 1}),
        ("sacctmgr/dump_slurm25_qos_first.cfg", {"teaching": 50}),
        ("sshare/fixed_width.txt", {"all": 1}),
        ("sshare/long_parsable_tres.psv", {"lab1": 250000, "lab2": 1}),
        (
            "sacctmgr/slurmrestd_24.11_associations.json",
            dict.fromkeys(("admin", "biology", "physic", "physic/acoustic", "physic/optic", "scientists"), 1),
        ),
    ],
)
def test_real_samples(site, sample, shares):
    site.add("budgets", SAMPLES / sample)
    assert {path: budget.share for path, budget, _ in site.cluster.walk_budgets()} == shares
