import pytest

from rota import InputError, RoleRequest
from rota._executors.base import RanksLost
from rota._model.jobs import Rules
from rota._model.units import HOUR, MINUTE
from tests.support.racks import fail, mend, nodes_of, racks


@pytest.fixture(autouse=True)
def _on_racks(control):
    control.start(racks())


@pytest.mark.parametrize(
    ("asked", "rules", "within", "prefer_within"),
    [
        ({"pack": "rack"}, Rules(pack="rack"), None, None),
        ({"pack": ["rack", "pod"]}, Rules(pack="rack"), None, None),
        ({"pack": ["rack", "pod"], "group": 2}, Rules(2, "rack"), "pod", None),
        ({"pack": "rack", "prefer_pack": "pod", "group": 2}, Rules(2, "rack"), None, "pod"),
        ({"pack": "pod", "prefer_pack": "rack", "group": 2}, Rules(2, "pod", "rack"), None, None),
        ({"prefer_pack": ["pod", "rack"], "group": 2}, Rules(2, None, "rack"), None, "pod"),
        ({"pack": ["island", "rack"]}, Rules(pack="rack", one_island=True), None, None),
        ({"spread": "rack"}, Rules(spread="rack"), None, None),
        ({"pack": "ray.io/gpu-domain"}, Rules(pack="rack"), None, None),
        ({"prefer_spread": "clique"}, Rules(prefer_spread="rack"), None, None),
    ],
)
def test_levels_are_sorted_into_rules_for_each_group_and_for_the_whole_job(
    control, asked, rules, within, prefer_within
):
    job = control.job(control.submit(gpus=4, nodes=2, **asked))
    assert (job.roles[0].rules, job.within, job.prefer_within) == (rules, within, prefer_within)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"pack": "slot"}, "The label 'slot' is not a level"),
        ({"prefer_pack": "island"}, "always preferred"),
        ({"spread": "island"}, "cannot be by island"),
        ({"prefer_pack": ["pod", "rack"]}, "cannot both be preferred"),
        ({"pack": "rack", "prefer_wait": 60}, "no preference to wait for"),
        ({"group": 0}, "must be 1 or more"),
        ({"env": {"ROTA_DOMAIN_RACK": "x"}}, "Rota sets it"),
        ({"roles": [RoleRequest("x")], "gpus": 1}, "belong to each role"),
        ({"roles": [RoleRequest("x")], "spread": "rack"}, "spread belongs to a role"),
        ({"roles": [RoleRequest("x")], "command": ()}, "Role x: The command is empty"),
        ({"roles": [RoleRequest("x", pack="rak")]}, "Role x: .*Did you mean 'rack'"),
        ({"roles": [RoleRequest("x", pack=["pod", "rack"], group=1)]}, "Pack the whole job by pod"),
        ({"roles": [RoleRequest("a-b"), RoleRequest("A_b")]}, "names that differ more"),
        ({"roles": [RoleRequest("a b")]}, "not a role's name"),
    ],
)
def test_rules_that_make_no_sense_are_refused(control, asked, cause):
    with pytest.raises(InputError, match=cause):
        control.submit(**asked)


def test_each_role_has_its_own_command_size_limits_and_variables(control):
    roles = [
        RoleRequest("trainer", ["learn"], gpus=8, cpus=2, env={"SHARED": "own"}),
        RoleRequest("rollout", nodes=2),
        RoleRequest("judge", gpus=0),
    ]
    job = control.submit(command=["play"], roles=roles, env={"SHARED": "job"})
    ranks = control.executor.launched[job, 1].ranks
    assert [(r.position.role, *r.command, len(r.member.gpus), r.cpus, r.variables["SHARED"]) for r in ranks] == [
        *[("trainer", "learn", 4, 2, "own")] * 2,
        *[("rollout", "play", 1, 0, "job")] * 2,
        ("judge", "play", 0, 0, "job"),
    ]
    assert control.job(job).rank_of("rollout", 1) == 3


@pytest.mark.parametrize(
    ("asked", "unmet"),
    [
        ({"nodes": 3, "prefer_pack": "rack"}, ()),
        ({"nodes": 4, "prefer_pack": "rack"}, ("It preferred to be in one rack, but spans 2.",)),
        (
            {"nodes": 6, "prefer_pack": "rack", "group": 2},
            ("It preferred each group in one rack, but 1 of 3 is split.",),
        ),
        ({"nodes": 3, "prefer_spread": "rack"}, ("It preferred each node in a different rack, but 3 are in 2 racks.",)),
    ],
)
def test_a_preference_that_was_not_met_is_said(control, asked, unmet):
    job = control.submit(**asked)
    assert control.job(job).attempts[0].unmet == unmet
    assert set(unmet) <= set(control.why(job).text)


def test_why_suggests_loosening_the_rule_that_holds_a_job_back(control):
    control.submit(gpus=8, nodes=2, spread="rack", min_runtime=4 * HOUR)
    waiting = control.submit(gpus=12, pack="rack")
    assert "--prefer-pack rack" in [each.flags for each in control.why(waiting).estimate.sooner]


@pytest.fixture
def stranded(control):
    """Gives a gang that fills rack a, and has just lost a node there."""

    def strand(**terms):
        job = control.submit(gpus=12, pack="rack", **terms)
        fail(control, "a2")
        return job

    return strand


def test_a_gang_that_waits_for_a_replacement_is_promised_nothing_and_forecast_to_move(control, stranded):
    why = control.why(stranded())
    assert (why.reason.kind, why.promised_start) == ("awaiting_replacement", None)
    assert why.estimate.start == control.now + 10 * MINUTE


@pytest.mark.parametrize("restart_member", [False, True])
def test_a_restart_of_the_server_does_not_lengthen_the_wait_for_a_replacement(control, stranded, restart_member):
    job = stranded(restart_member=restart_member)
    control.pass_time(4 * MINUTE)
    control.start()
    assert control.job(job).reason.facts["left"] == 6 * MINUTE


def test_a_lost_member_is_shown_and_then_restarted_in_the_same_attempt(control, stranded):
    job = stranded(restart_member=True)
    assert nodes_of(control, job) == ["a1", None, "a3"]
    assert control.why(control.submit(gpus=16)).estimate
    control.pass_time(MINUTE)
    mend(control, "a2")
    assert (nodes_of(control, job), control.job(job).attempt_count) == (["a1", "a2", "a3"], 1)
    assert "Rank 1 lost node a2, and restarted on a2 1m later." in " ".join(control.why(job).text)


def test_a_loss_that_is_reported_again_after_it_was_made_good_is_ignored(control):
    job = control.submit(gpus=12, pack="rack", restart_member=True)
    for _ in range(2):
        control.controller.report_end(RanksLost(job, 1, "a2", rank=1, restarts=0))
        control.pass_time(0)
    assert (nodes_of(control, job), len(control.job(job).attempts[0].losses)) == (["a1", "a2", "a3"], 1)
