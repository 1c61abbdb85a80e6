"""Any events in any order, on racks. The harness audits every step, so this only makes things happen.

For a long hunt with fresh seeds: ROTA_FUZZ_EXAMPLES=500 pytest tests/scheduler/topology/test_state_machine.py
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest

from rota._errors import InputError
from rota._model.cluster import NodeState
from rota._model.jobs import Hold, JobState
from rota._model.units import DAY, HOUR, MINUTE
from rota._model.waits import LargerThanQuota, Paused
from rota._scheduler.events import (
    Exit,
    HoldRequested,
    MembersLost,
    PauseRequested,
    ProtectionRequested,
    RequeueRequested,
)
from rota._scheduler.policies import DEFAULT_POLICY, POLICIES
from tests.scheduler.topology.chance import seeds, some_nodes, some_shape
from tests.support.scheduling import World

SETTINGS = (
    {},
    {"long_wait": 10 * MINUTE, "max_min_runtime": 2 * HOUR, "replacement_wait": 40 * MINUTE},
    {"lookback": 6 * HOUR, "default_grace": 10.0, "replacement_wait": 0.0},
)
TERMS = {
    "min_runtime": (HOUR, HOUR, 0.0, 2.0, 10 * MINUTE, 25 * MINUTE, 2 * HOUR),
    "work": (90 * MINUTE, 12 * MINUTE, 40 * MINUTE),
    "grace": (5 * MINUTE, 0.0, 10.0, 15 * MINUTE),
    "stop_time": (DAY, 0.0, 30.0),
    "resumable": (True, True, True, False),
    "priority": (0, 0, 0, 1),
    "time_limit": (None, None, None, 80 * MINUTE),
    "prefer_wait": (0.0, 15 * MINUTE),
    "retries": (0, 4),
    "restart_member": (False, False, True),
}


class Racks:
    def __init__(self, seed: int, policy: str) -> None:
        self.random = random = Random(seed)
        self.world = World(
            some_nodes(random, most=8), {"a": 3, "b": 2, "c": 1}, policy=policy, **random.choice(SETTINGS)
        )
        self.names = list(self.world.mirror.nodes)

    def run(self, steps: int) -> None:
        acts = [self.submit] * 4 + [self.fill] * 2 + [self.wait] * 4 + [self.restart] * 2
        acts += [self.lose_a_busy_node] * 3 + [self.restore_a_node] * 4
        acts += [self.change_a_node, self.close_a_node, self.lose_a_member, self.cancel, self.end]
        acts += [self.give_an_order] * 2 + [self.keep_crashing, self.pause]
        for _ in range(steps):
            self.random.choice(acts)()

    def one(self, items) -> list:
        items = list(items)
        return [self.random.choice(items)] if items else []

    def submit(self) -> None:
        random, world = self.random, self.world
        terms = {name: random.choice(values) for name, values in TERMS.items()}
        for _ in range(6):
            shape = some_shape(random, world.cluster.nodes)
            if random.random() < 0.85:  # large gangs would mostly wait, and it is running ones that lose nodes
                role, nodes = shape.roles[0], random.choice((2, 2, 3))
                shape = replace(shape, roles=(replace(role, gpus=role.gpus // role.nodes * nodes, nodes=nodes),))
            with suppress(InputError):
                where = {"within": shape.within, "prefer_within": shape.prefer_within}
                where["exclude"] = random.sample(self.names, random.choice((0, 0, 1)))
                world.submit(random.choice("abc"), roles=shape.roles, **where, **terms)
                return

    def fill(self) -> None:
        """Small runs, soon unprotected, for replacements to displace."""
        terms = {name: self.random.choice(values) for name, values in TERMS.items()}
        terms["min_runtime"] = self.random.choice((0.0, 2.0, 5 * MINUTE))
        if len(self.world.mirror.live) < 12:
            self.world.submit_many(3, self.random.choice("abc"), 2, **terms)

    def wait(self) -> None:
        self.world.advance(self.random.choice((1.0, 30.0, 4 * MINUTE, 15 * MINUTE, HOUR)))

    def lose_a_busy_node(self) -> None:
        mirror, random = self.world.mirror, self.random
        held = [(*run.nodes, *run.spares) for run in mirror.runs.values()]
        held += [job.promise.nodes for job in mirror.promised()]
        for names in self.one(names for names in held if len(names) > 1):
            with self.world.at_once():
                for name in sorted(set(random.choices(names, k=random.choice((1, 1, 2)))) - {""}):
                    state = random.choice((NodeState.DOWN, NodeState.DOWN, NodeState.DRAIN))
                    self.world.set_node(name, state, report_after=random.choice((0.0, 0.0, 90.0)))

    def restore_a_node(self) -> None:
        for name in self.one(name for name in self.names if name not in self.world.mirror.up()):
            self.world.set_node(name, NodeState.UP)

    def change_a_node(self) -> None:
        self.world.set_node(self.random.choice(self.names), self.random.choice(list(NodeState)))

    def close_a_node(self) -> None:
        after = self.random.choice((None, 5 * MINUTE, 40 * MINUTE, 3 * HOUR))
        self.world.close(self.random.choice(self.names), at=after and self.world.now + after)

    def lose_a_member(self) -> None:
        """On a node that stays up."""
        for run in self.one(run for run in self.world.mirror.runs.values() if run.job.spec.restart_member):
            self.world.send(MembersLost(run.job.id, run.number, self.random.choice(list(filter(None, run.nodes)))))

    def cancel(self) -> None:
        self.world.cancel(*self.one(self.world.mirror.live.values()))

    def end(self) -> None:
        for run in self.one(self.world.mirror.runs.values()):
            if run.job.state is JobState.STOPPING and self.random.random() < 0.5:
                self.world.hang(run.job, 20 * MINUTE)
            else:
                self.world.end(run.job, self.random.choice(list(Exit)))

    def keep_crashing(self) -> None:
        for job in self.one(run.job for run in self.world.mirror.runs.values() if run.job.spec.retries) * 2:
            if job.run:
                self.world.end(job, Exit.FAILURE, node=job.nodes[0] or None)
                self.world.advance(30.0)

    def give_an_order(self) -> None:
        for job in self.one(self.world.mirror.live.values()):
            hold = HoldRequested(job.id, None if job.spec.hold else Hold("ann"))
            protect = ProtectionRequested(job.id, self.random.choice((20 * MINUTE, 5 * HOUR)), "op")
            self.world.send(self.random.choice((hold, protect, RequeueRequested(job.id, "ann"))))

    def pause(self) -> None:
        self.world.send(PauseRequested(Paused("op", "", self.world.now)))
        self.random.choice((self.wait, self.lose_a_busy_node, self.restart))()
        self.world.send(PauseRequested(None))

    def restart(self) -> None:
        self.world.restart(away=self.random.choice((0.0, 0.0, 3.0, 40 * MINUTE)))

    def settle(self) -> None:
        """Once events stop and the nodes are back, every job ends."""
        self.world.close(*self.names, at=None)
        for name in self.names:
            self.world.set_node(name, NodeState.UP)
        live = self.world.mirror.live
        self.world.send(*(HoldRequested(job.id, None) for job in live.values() if job.spec.hold))
        for _ in range(24 * 7):
            if live:
                self.world.advance(HOUR)
                self.world.cancel(*(job for job in live.values() if isinstance(self.world.why(job), LargerThanQuota)))
        assert not live


@pytest.mark.parametrize("policy", POLICIES)
def test_no_sequence_of_events_bends_a_rule_or_strands_a_gang(policy):
    seen = Counter()
    for seed in seeds(40 if policy == DEFAULT_POLICY else 30):
        racks = Racks(seed, policy)
        try:
            racks.run(steps=40)
            racks.settle()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen.update(getattr(decision, "reason", None).__class__.__name__ for decision in racks.world.decisions)
    assert {"MemberReplaced", "NoReplacement", "NodeLost"} <= set(seen)
