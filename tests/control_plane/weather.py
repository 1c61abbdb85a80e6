"""Which faults a seed has, and when they strike. Each seed has only some kinds, so that no kind drowns the rest."""

import random
from functools import partial

from rota._supervisor.records import StopCause

STORM = 150.0  # seconds; no fault begins later

# The greatest chance of each, at each opportunity. Those of one row come together.
_CHANCES = (
    {"crash before a commit": 0.06, "crash after a commit": 0.06},
    {"crash amid the acts": 0.1},
    {"error before a commit": 0.1, "error after a commit": 0.1, "database out of reach": 0.01},
    {"call lost": 0.15, "answer lost": 0.15},
    {"call delayed": 0.15, "answer delayed": 0.15},
    {"call repeated": 0.5},
    {"launch refused": 0.3, "before script failed": 0.2},
    {"blow just as a rank changes": 0.15},
    {"answer to a client lost": 0.5, "fence command failed": 0.5},
)
_WAYS = ("both ways", "both ways", "of calls", "of answers")
_OUTAGES = (0.5, 2, 2, 5, 20, 55, 130)  # seconds: within silence, beyond it, and beyond the lease


class Weather:
    """With `crash_at`, the server also crashes on one side of the commit with that number."""

    def __init__(self, world, seed: int, crash_at: tuple[str, int] | None) -> None:
        self._world, self._crash_at = world, crash_at
        # Each kind has its own dice, so that a small change to the product leaves most of a seed as it was.
        self.random, self.jitter = random.Random(f"weather {seed}"), random.Random(f"jitter {seed}")
        draw, self.commits = self.random, 0
        rows = [row for row in _CHANCES if draw.random() < 0.45]
        self._chances = {kind: most * draw.random() for row in rows for kind, most in row.items()}
        self._dice = {kind: random.Random(f"{kind} {seed}") for kind in self._chances}
        blows = [self._crash, self._kill_supervisor, self._jump_clock, self._sicken]
        if world.setup.many_machines:
            on_a_node = [*(partial(self._cut, way) for way in _WAYS), self._kill_agent, self._power_off]
            blows += [*(partial(self._on_some_node, blow) for blow in on_a_node), self._cut_many, self._depose]
        else:
            blows.append(self._reboot)
        kinds = draw.sample(blows, draw.randint(1, 4))
        for _ in range(draw.randint(0, 5)):
            world.agenda.after(draw.triangular(5, STORM, 20), draw.choice(kinds))

    def strikes(self, kind: str, where: object = None, *, times: int = 1) -> bool:
        """Without `where` it is only counted, and left out of the story."""
        chance = self._chances.get(kind)
        if not chance or self._world.agenda.now > STORM or self._dice[kind].random() >= chance * times:
            return False
        if where is None:
            self._world.story.faults[kind] += 1
        else:
            self._world.story.fault(kind, where)
        return True

    def crashes(self, side: str, times: int) -> bool:
        if self._crash_at == (side, self.commits):
            self._world.story.fault(f"crash {side} a commit")
            return True
        return self.strikes(f"crash {side} a commit", "", times=times)

    def tempt(self, supervisor) -> None:
        """A rank has been prepared, released or signalled, or has ended: where a fault is likeliest to find a race."""
        if self.strikes("blow just as a rank changes"):
            blow = self._crash
            if node := self._world.nodes.get(supervisor.node):
                ways = [partial(self._cut, way) for way in _WAYS]
                blow = partial(self.random.choice([*ways, self._kill_agent, self._power_off]), node)
            self._world.agenda.after(self.random.choice((0, 0.01, 0.03, 0.5)), blow)

    def downtime(self) -> float:
        return self.jitter.choice((0.2, 0.2, 1, 1, 3, 3, 10, 25))

    def _on_some_node(self, blow) -> None:
        """Most often one with work on it."""
        nodes = self._world.nodes.values()
        blow(*self.random.choices(list(nodes), [1 + 4 * len(node.machine.supervisors) for node in nodes]))

    def _crash(self) -> None:
        if self._world.server.alive:
            self._world.story.fault("crash at any moment")
            self._world.down_until = self._world.agenda.now + self.random.choice(_OUTAGES)
            self._world.server.die()

    def _depose(self) -> None:
        """A standby takes over from a server that lives on for a while."""
        if (deposed := self._world.server).ready:
            self._world.story.fault("server deposed")
            self._world.agenda.after(self.random.choice((1, 5, 25)), deposed.die)
            self._world.deposed = deposed
            self._world.start_server()

    def _reboot(self) -> None:
        world = self._world
        world.story.fault("the one machine reboots")
        world.down_until = world.agenda.now + 10
        world.server.die()
        for node in world.node_names:
            world.witness.troubled(node)
        world.here.lose_power()

    def _kill_supervisor(self) -> None:
        if living := [each for machine in self._world.machines for each in machine.supervisors]:
            supervisor, gently = self.random.choice(living), self.random.random() < 0.3
            self._world.story.fault("supervisor terminated" if gently else "supervisor killed", supervisor)
            self._world.witness.troubled(supervisor.node)
            supervisor.stop(StopCause.INTERRUPTED) if gently else supervisor.vanish()

    def _jump_clock(self) -> None:
        world, by = self._world, self.random.choice((-90, -20, -2, 2, 20, 600))
        machine = self.random.choice([None, self.random.choice(world.machines)])
        clock = machine.clock if machine else world.clock
        whose = "server" if clock is world.clock else "node"
        world.story.fault(f"{whose}'s clock jumps {'on' if by > 0 else 'back'}", f"{by} s")
        clock.offset += by
        world.witness.doubt += abs(by)

    def _sicken(self) -> None:
        if self._world.setup.cluster.scripts.checks:
            self._world.sick.add(node := self.random.choice(self._world.node_names))
            self._world.story.fault("node falls sick", node)

    def _cut(self, way: str, node) -> None:
        seconds = self.random.choice(_OUTAGES[3:])
        self._world.story.fault(f"partition {way}", f"{node.name}, {seconds} s")
        node.cut(seconds, calls=way != "of answers", answers=way != "of calls")

    def _cut_many(self) -> None:
        nodes = self.random.sample(list(self._world.nodes.values()), self.random.randint(2, len(self._world.nodes)))
        seconds = self.random.choice(_OUTAGES[3:])
        self._world.story.fault("partition of many nodes", f"{[node.name for node in nodes]}, {seconds} s")
        for node in nodes:
            node.cut(seconds + self.random.uniform(0, 10), calls=True, answers=True)

    def _kill_agent(self, node) -> None:
        self._world.story.fault("agent killed", node.name)
        node.kill_agent(self.random.choice(_OUTAGES))

    def _power_off(self, node) -> None:
        self._world.story.fault("node loses power", node.name)
        node.power_off(seconds := self.random.choice(_OUTAGES[2:]))
        if seconds > 60 and self.random.random() < 0.5:
            self._world.agenda.after(40, self._world.people.declare_off, node)
