"""The decisions about silent nodes, on a virtual clock."""

import pytest

from rota._cluster.attempts import Attempt, Seat
from rota._cluster.messages import RunState, Share
from rota._cluster.silence import Contact, Silence
from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._model.faults import FaultSettings
from rota._model.units import HOUR, MINUTE
from rota._scheduler.events import Exit
from rota._supervisor.handles import Result
from rota._supervisor.records import End, Start


class Watch:
    """Nodes n0, n1 and so on, which answer every five seconds unless they are in `quiet`."""

    def __init__(self, nodes=10):
        self.now, self.quiet = 0.0, set()
        self.names = [f"n{index}" for index in range(nodes)]
        self.silence = Silence()
        self.silence.configure(FaultSettings())
        for name in self.names:
            self.silence.expect(name, self.now)

    def after(self, seconds, node="n0"):
        for _ in range(int(seconds / 5)):
            self.now += 5
            for name in set(self.names) - self.quiet:
                self.silence.hear(name, self.now, self.silence.settings.lease)
            self.silence.review(self.now)
        return self.silence.contact(node)


def test_a_node_is_silent_after_a_minute_and_off_only_once_its_lease_is_well_over():
    watch = Watch()
    watch.quiet = {"n0"}
    assert not watch.after(55).is_silent
    assert watch.after(5) is Contact.SILENT
    assert watch.after(HOUR) is Contact.SILENT
    assert watch.after(MINUTE) is Contact.EXPIRED


@pytest.mark.parametrize(
    ("nodes", "quiet", "suspected"),
    [(10, 3, False), (10, 4, True), (10, 10, True), (2, 1, False), (2, 2, True), (1, 1, True)],
)
def test_many_nodes_silent_at_once_are_never_given_up(nodes, quiet, suspected):
    watch = Watch(nodes)
    watch.quiet = set(watch.names[:quiet])
    assert watch.after(2 * HOUR) is (Contact.SUSPECTED if suspected else Contact.EXPIRED)


def test_nodes_that_went_long_ago_do_not_make_one_more_look_like_many():
    watch = Watch()
    watch.quiet = set(watch.names[5:])
    watch.after(HOUR)
    watch.quiet.add("n0")
    assert watch.after(MINUTE) is Contact.SILENT


def test_the_last_node_back_from_an_outage_is_given_time_to_follow_the_rest():
    watch = Watch()
    watch.quiet = set(watch.names)
    watch.after(30 * MINUTE)
    watch.quiet = {"n0"}
    assert watch.after(2 * MINUTE) is Contact.SUSPECTED
    assert watch.after(2 * MINUTE) is Contact.SILENT


def test_an_operators_word_holds_in_a_mass_silence_until_the_node_answers():
    watch = Watch(2)
    watch.quiet = {"n0", "n1"}
    watch.after(MINUTE)
    watch.silence.vouch("n0", Contact.DECLARED_OFF, watch.now)
    assert watch.after(5) is Contact.DECLARED_OFF
    watch.quiet = set()
    watch.after(5)
    watch.quiet = {"n0"}
    assert watch.after(MINUTE) is Contact.SILENT


def test_a_fence_that_began_before_the_node_last_answered_proves_nothing():
    watch = Watch()
    watch.after(5)
    watch.quiet = {"n0"}
    watch.silence.vouch("n0", Contact.FENCED, as_of=0)
    assert watch.after(MINUTE) is Contact.SILENT


def test_a_shortened_lease_counts_only_for_nodes_that_have_heard_of_it():
    watch = Watch()
    watch.quiet = {"n0"}
    watch.silence.configure(FaultSettings(lease=5 * MINUTE))
    watch.after(5)
    watch.quiet.add("n1")
    assert watch.after(10 * MINUTE, "n1") is Contact.EXPIRED
    assert watch.silence.contact("n0") is Contact.SILENT


class Pair:
    """A running gang on n0 and n1."""

    def __init__(self):
        self.attempt = Attempt((1, 1), [Seat("n0"), Seat("n1")], 0, new=False)
        for rank in (0, 1):
            self.tell(rank)

    def tell(self, rank, end=None, skew=0):
        start = Start(f"n{rank}", "host:1", "boot", 1, 1, [], 0, 0, "")
        run = RunState(rank, 0, start, released=True, result=end and Result(end.at, start, end, launched=True))
        self.attempt.take(start.node, "host", Share(1, 1, (run,)), 0, skew)

    def review(self, *contacts):
        return self.attempt.review(lambda node: contacts[int(node[1])], lambda node: 0, 0)


def test_a_gang_whose_nodes_go_silent_one_after_the_other_is_not_given_up():
    pair = Pair()
    assert pair.review(Contact.SILENT, Contact.ANSWERING) == []  # n1 is told to stop, but never hears
    assert pair.review(Contact.SILENT, Contact.SILENT) == []
    [ended] = pair.review(Contact.SILENT, Contact.FENCED)
    assert ended.exit is Exit.LOST


def test_a_gang_whose_other_member_has_finished_is_wholly_on_the_silent_node():
    pair = Pair()
    pair.tell(1, End(5, 5, status=0))
    assert pair.review(Contact.SILENT, Contact.ANSWERING) == []
    pair.tell(0, End(9, 9, status=0))
    assert pair.review(Contact.ANSWERING, Contact.ANSWERING)[0].exit is Exit.FINISHED


def test_a_rank_that_fails_for_want_of_a_dead_peer_is_not_blamed():
    pair = Pair()
    pair.tell(1, End(5, 5, status=1))
    assert pair.review(Contact.FALTERING, Contact.ANSWERING) == []
    [ended] = pair.review(Contact.SILENT, Contact.ANSWERING)
    assert (ended.exit, ended.node_at_fault) == (Exit.LOST, "n0")


def test_the_first_rank_to_fail_is_found_though_the_nodes_clocks_differ():
    pair = Pair()
    pair.tell(0, End(12, 12, status=1))
    pair.tell(1, End(HOUR + 10, HOUR + 10, status=2), skew=-HOUR)
    [ended] = pair.review(Contact.ANSWERING, Contact.ANSWERING)
    assert (ended.failed_rank, ended.at) == (1, 12)


def cluster_with(**faults):
    return cluster_from_dict({"nodes": [{"names": "n1", "gpus": 1}], "budgets": {"a": {"share": 1}}, "faults": faults})


def test_the_settings_are_stored_as_they_were_read():
    cluster = cluster_with(lease="40s", fence="ipmi off $ROTA_NODE", mass_silence="50%")
    assert cluster.faults == FaultSettings(40, 20, 0.5, fence=("bash", "-ec", "ipmi off $ROTA_NODE"))
    assert cluster_from_dict(cluster_to_dict(cluster)).faults == cluster.faults


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"lease": "1m", "silence": "1m"}, "at least twice the silence"),
        ({"silence": "45m"}, "at least twice the silence"),
        ({"silence": "0.1s"}, "at least 1s"),
        ({"lease": "0s"}, "above 0"),
        ({"fence": [""]}, "nothing to run"),
        ({"leese": "1h"}, "Did you mean 'lease'"),
    ],
)
def test_bad_settings_are_refused(faults, message):
    with pytest.raises(InputError, match=message):
        cluster_with(**faults)
