"""Small, awkward clusters and shapes, drawn from a seed."""

import os
from random import Random

from rota._model.cluster import NodeSpec
from rota._model.jobs import Role, Rules, Shape

LEVELS = ("pod", "rack")
HUNT = int(os.environ.get("ROTA_FUZZ_EXAMPLES", 0))
_ISLANDS = {4: ((0, 1), (2, 3)), 3: ((0, 2), (1,)), 6: ((0, 1, 2), (3, 4, 5))}


def seeds(usual: int) -> range:
    """The same ones each time, or as many fresh ones as ROTA_FUZZ_EXAMPLES asks for."""
    first = Random().randrange(10**9) if HUNT else 0
    return range(first, first + (HUNT or usual))


def some_nodes(random: Random, most: int = 7) -> list[NodeSpec]:
    sizes = random.choice([(4,), (4,), (2,), (4, 4, 2), (3, 4), (4, 6)])
    types = random.choice([("",), ("",), ("H100", "H100", "A100")])
    pods, racks = random.choice([("p0",), ("p0", "p1")]), ("r0", "r1", "r2")[: random.randint(1, 3)]
    islands, cpus, unlabelled = random.random() < 0.4, random.choice([None, None, 4]), random.choice([0, 0, 0.2])
    nodes = []
    for index in range(random.randint(3, most)):
        labels = {"pod": random.choice(pods), "rack": random.choice(racks)}
        labels = {level: name for level, name in labels.items() if not index or random.random() >= unlabelled}
        gpus = random.choice(sizes)
        buses = _ISLANDS.get(gpus, ()) if islands else ()
        nodes.append(NodeSpec(f"n{index}", gpus, random.choice(types), cpus, labels=labels, islands=buses))
    return nodes


def _level(random: Random, chance: float) -> str | None:
    return random.choice(["rack", "rack", "rack", "pod", "pod", "node"]) if random.random() < chance else None


def _some_role(random: Random, most_nodes: int, size: int) -> Role:
    pack, spread, preferring = _level(random, 0.55), _level(random, 0.25), random.choice([0, 0, 0.5])
    prefer_pack, prefer_spread = _level(random, preferring), _level(random, preferring)
    group = random.choice([0, 1, 2, 2, 3]) if pack or spread or prefer_pack or prefer_spread else 0
    rules = Rules(group, pack, prefer_pack, spread, prefer_spread, one_island=random.random() < 0.25)
    nodes = random.randint(1, most_nodes)
    if random.random() < 0.15:
        return Role(nodes * size, nodes, rules=rules, spares=1)
    gpus = nodes * random.choice([1, 2, 2, 3, size]) - random.choice([0, 0, random.randrange(nodes)])
    return Role(max(gpus, nodes), nodes, cpus=random.choice([0, 0, 0, 2, 3]), rules=rules)


def some_shape(random: Random, nodes: list[NodeSpec]) -> Shape:
    """It may well be one that is refused."""
    count = random.choice([1, 1, 1, 2, 2, 3])
    most = min(len(nodes), 5 if count == 1 else 5 - count)
    roles = tuple(_some_role(random, most, random.choice(nodes).gpus) for _ in range(count))
    return Shape(roles, _level(random, 0.2), _level(random, 0.1))
