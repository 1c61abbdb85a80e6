import pytest

from tests.support.live import CLUSTER


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("qeue", "Did you mean 'queue', 'requeue'?"),
        ("run", "nothing to run"),
        ("run --gpu 1 -- true", "--gpus"),
        ("run --gpus 1.5 -- true", "'--gpus': '1.5' is not a whole number"),
        ("run --gpus -1 -- true", "0 or more"),
        ("run --min-runtime 30 -- true", "--min-runtime: '30' has no unit. Write 30s, 30m or 30h."),
        ("run --free --min-runtime 1h -- true", "cannot go with"),
        ("run --after first -- true", "--after: 'first' is not a job's id"),
        ("run --env NO_SUCH_VARIABLE -- true", "not set"),
        ("queue --array 12_3", "'12_3' is not a whole number"),
        ("run missing.yaml", "missing.yaml"),
        ("up --emulate", "--config"),
        ("up --port 70000", "65535"),
    ],
)
def test_a_mistake_gets_one_message_and_starts_nothing(live, arguments, message):
    assert message in live.refused(*arguments.split())
    assert not live.home.path.exists()


def test_an_unknown_key_in_a_cluster_file_is_an_error(live):
    live.write("cluster.yaml", CLUSTER + "polcy: {}\n")
    assert "Did you mean 'policy'?" in live.refused("up", "--config", "cluster.yaml", "--emulate", "--detach")
    assert not live.home.path.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -- true", "language/evals, language/pretrain, vision"),
        ("run --project pretrain -- true", "Did you mean 'language/pretrain'?"),
        (f"run --project vision --gpus {2**63} -- true", "largest that fits is 8 GPUs on 2 nodes"),
        ("show 99999", "no job 99999"),
        ("report --job 99999_3", "no array 99999"),
        ("web --print 99999_3", "no array 99999"),
        ("report --budget visi\udcffon", "Did you mean 'vision'?"),
    ],
)
def test_an_impossible_request_gets_the_nearest_valid_choice(lab, arguments, message):
    assert message in lab.refused(*arguments.split())
    assert lab.client.queue() == []


def test_one_wrong_id_cancels_none_of_the_others(lab):
    job = lab.submit("sleep", "60")
    lab.refused("cancel", job, 99999)
    assert lab.client.job(job).state == "running"


def test_a_log_that_does_not_exist_is_answered_with_those_that_do(lab):
    job = lab.submit("true", gpus=8)
    assert "0 to 1" in lab.refused("logs", job, "--rank", 2)
    assert "latest is 1" in lab.refused("logs", job, "--attempt", 2)
