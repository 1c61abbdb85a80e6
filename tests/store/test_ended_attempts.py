"""The attempts whose nodes may have something left to tell."""

from rota._store.ended_attempts import FirstRank, ended_since


def test_only_attempts_that_ended_lately_are_listed_each_with_its_first_node(control):
    control.start()
    early, late, _running = (control.submit(gpus=1) for _ in range(3))
    control.end(early)
    control.pass_time(100)
    control.end(late)
    assert ended_since(control.store, control.now - 50, 10) == [FirstRank(late, 1, "n0", "ada", "a")]
    assert [first.job for first in ended_since(control.store, 0, 10)] == [late, early]
