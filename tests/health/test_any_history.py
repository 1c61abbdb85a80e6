"""Whatever happens and in whatever order, with a restart after every step or with none."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rota._health.messages import CalledOff, Mended, Planned
from rota._health.records import Window
from rota._model.cluster import NodeState
from tests.support.ward import XID, Ward


def plan(ward: Ward, node: str) -> None:
    number = 1 + max((window.id for window in ward.health.calendar), default=0)
    ward.tell(Planned(Window(number, (node,), ward.now + 960, ward.now + 1080)))


def resume(ward: Ward, node: str) -> None:
    ward.order(NodeState.DOWN, node, lift=True)
    ward.order(NodeState.DRAIN, node, lift=True)
    ward.tell(Mended(node))


ACTIONS = {
    "sicken": lambda ward, node: ward.fall_sick(node),
    "xid": lambda ward, node: ward.fall_sick(node, finding=XID),
    "heal": lambda ward, node: ward.sick.pop(node, None),
    "round": lambda ward, node: ward.round(),
    "wait": lambda ward, node: ward.round(10),
    "occupy": lambda ward, node: ward.states[node] is NodeState.UP and ward.busy.add(node),
    "vacate": lambda ward, node: ward.busy.discard(node),
    "cure": lambda ward, node: node in ward.repairing and ward.end_repair(node),
    "botch": lambda ward, node: node in ward.repairing and ward.end_repair(node, cures=False),
    "crash": lambda ward, node: node in ward.repairing and ward.end_repair(node, cures=False, error="It failed."),
    "drain": lambda ward, node: ward.order(NodeState.DRAIN, node),
    "down": lambda ward, node: ward.order(NodeState.DOWN, node),
    "resume": resume,
    "force": lambda ward, node: ward.tell(Mended(node, force=True)),
    "plan": plan,
    "call off": lambda ward, node: ward.tell(CalledOff(1)),
}
histories = st.lists(st.tuples(st.sampled_from(list(ACTIONS)), st.sampled_from(["n0", "n1", "n2"])), min_size=20)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(histories, st.booleans())
def test_restarts_change_nothing_and_no_node_is_ever_stranded(history, can_repair):
    steady, restarted = (Ward(3, can_repair=can_repair, repair_tries=2) for _ in range(2))
    for action, node in history:
        for ward in (steady, restarted):
            ACTIONS[action](ward, node)
            ward.tell()
        restarted.restart()
        assert all(steady.health.record(name) == restarted.health.record(name) for name in steady.names)
        assert (steady.states, steady.repairs, steady.told) == (restarted.states, restarted.repairs, restarted.told)
        assert steady.states == {name: steady.health.state(name) for name in steady.names}
        assert len(steady.repairing) <= steady.health.limit
        assert all(steady.states[name] is not NodeState.UP and name not in steady.busy for name in steady.repairing)
        assert len(steady.told) == steady.health.counts().needed_person

    steady.sick.clear()
    steady.busy.clear()
    for _ in range(25):
        for node in steady.names:
            resume(steady, node)
            ACTIONS["cure"](steady, node)
        steady.round()
    assert {steady.standing(node) for node in steady.names} == {("up",)}
