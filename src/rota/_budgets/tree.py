"""The budget tree as a flat table of values, so that any two trees differ by a list of moves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from rota._api.budgets import Aspect, Move, Portion, Shift
from rota._api.users import User
from rota._errors import NotFoundError, quote, suggest
from rota._model.budget_paths import lineage, parent_of
from rota._model.cluster import DEFAULT_USER_SHARE, BudgetSpec, ClusterSpec

Key = tuple[str, Aspect, str]  # a path, an aspect of it, and a user or ""
Value = bool | float | None

ROLES = (Aspect.MANAGER, Aspect.MEMBER)
_HOURS_IN_WEEK = 168


def key_of(move: Move) -> Key:
    return move.path, move.aspect, move.user


def weekly_hours(cluster: ClusterSpec) -> float:
    return _HOURS_IN_WEEK * sum(node.gpus * cluster.gpu_weights.get(node.gpu_type, 1) for node in cluster.nodes)


class Tree:
    """It never changes. A closed budget keeps its values, and so does all that is below it."""

    def __init__(self, values: Mapping[Key, Value]) -> None:
        self.values = {key: value for key, value in values.items() if value is not None}

    @classmethod
    def of(cls, budgets: Sequence[BudgetSpec]) -> "Tree":
        return cls(dict(_flattened(budgets, "")))

    def with_roles(self, users: Iterable[User]) -> "Tree":
        roles: dict[Key, Value] = {}
        for user in users:
            roles |= {(path, Aspect.MANAGER, user.name): True for path in user.manages}
            roles |= {(path, Aspect.MEMBER, user.name): True for path in user.member_of}
        return self.with_values(roles)

    def with_values(self, values: Mapping[Key, Value]) -> "Tree":
        return Tree({**self.values, **values})

    def moved(self, moves: Iterable[Move]) -> "Tree":
        return self.with_values({key_of(move): move.after for move in moves})

    def moves_to(self, other: "Tree") -> list[Move]:
        moves = (Move(*key, self.values.get(key), other.values.get(key)) for key in {**other.values, **self.values})
        return [move for move in moves if move.before != move.after]

    def without_roles(self) -> "Tree":
        return Tree({key: value for key, value in self.values.items() if key[1] not in ROLES})

    def exists(self, path: str) -> bool:
        return all((each, Aspect.OPEN, "") in self.values for each in lineage(path))

    def check_exists(self, path: str) -> None:
        if not (path and self.exists(path)):
            raise NotFoundError(f"There is no budget {quote(path)}. {suggest(path, self.parts)}")

    def is_open(self, path: str) -> bool:
        return all(self.values.get((each, Aspect.OPEN, "")) for each in lineage(path))

    def is_project(self, path: str) -> bool:
        return not self.children(path)

    def children(self, path: str) -> list[str]:
        """Those that have not been closed themselves."""
        return [child for child in self._children.get(path, ()) if self.values[child, Aspect.OPEN, ""]]

    def walk(self, top: str = "") -> Iterator[str]:
        """All below `top`, closed or not, parents first."""
        for child in self._children.get(top, ()):
            yield child
            yield from self.walk(child)

    def weight(self, path: str) -> float:
        return float(self.values.get((path, Aspect.SHARE, ""), 0.0))

    def people(self, path: str, aspect: Aspect) -> list[str]:
        return self._people.get((path, aspect), [])

    def user_shares(self, path: str) -> dict[str, float]:
        """Those that were given."""
        given = self.people(path, Aspect.USER_SHARE)
        return {user: float(self.values[path, Aspect.USER_SHARE, user]) for user in given}

    def user_weights(self, path: str) -> dict[str, float]:
        """Of a project's members, and of others who were given a share."""
        return dict.fromkeys(self.people(path, Aspect.MEMBER), DEFAULT_USER_SHARE) | self.user_shares(path)

    def specs(self, top: str = "") -> tuple[BudgetSpec, ...]:
        """What the scheduler is given: the open budgets alone."""
        specs = []
        for path in self.children(top):
            children = self.specs(path)
            users = {} if children else self.user_shares(path)
            specs.append(BudgetSpec(path.rpartition("/")[2], self.weight(path), children, users))
        return tuple(specs)

    @cached_property
    def parts(self) -> dict[str, tuple[float, float]]:
        """Each open budget's part of its parent and of the cluster, parents first."""
        return dict(self._parts("", 1.0))

    def projects(self) -> list[str]:
        return [path for path in self.parts if self.is_project(path)]

    def portion(self, path: str, hours: float) -> Portion | None:
        if path not in self.parts:
            return None
        of_parent, of_cluster = self.parts[path]
        return Portion(self.weight(path), of_parent, of_cluster, of_cluster * hours)

    def user_portions(self, path: str, hours: float, beside: Iterable[str] = ()) -> dict[str, Portion]:
        weights = dict.fromkeys(beside, DEFAULT_USER_SHARE) | self.user_weights(path)
        total, whole = sum(weights.values()) or 1, self.parts.get(path, (0, 0))[1]
        return {
            user: Portion(weight, weight / total, whole * weight / total, hours * whole * weight / total)
            for user, weight in weights.items()
        }

    def shifts_to(self, other: "Tree", hours: float) -> list[Shift]:
        paths = {**other.parts, **self.parts}
        shifts = (Shift(path, self.portion(path, hours), other.portion(path, hours)) for path in paths)
        return [shift for shift in shifts if _rounded(shift.before) != _rounded(shift.after)]

    def _parts(self, top: str, whole: float) -> Iterator[tuple[str, tuple[float, float]]]:
        children = self.children(top)
        total = sum(map(self.weight, children)) or 1
        for path in children:
            part = self.weight(path) / total
            yield path, (part, whole * part)
            yield from self._parts(path, whole * part)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path, aspect, _ in self.values:
            if aspect is Aspect.OPEN:
                found.setdefault(parent_of(path), []).append(path)
        return found

    @cached_property
    def _people(self) -> dict[tuple[str, Aspect], list[str]]:
        found: dict[tuple[str, Aspect], list[str]] = {}
        for path, aspect, user in self.values:
            if user:
                found.setdefault((path, aspect), []).append(user)
        return found


def _flattened(budgets: Sequence[BudgetSpec], prefix: str) -> Iterator[tuple[Key, Value]]:
    for budget in budgets:
        path = prefix + budget.name
        yield (path, Aspect.OPEN, ""), True
        yield (path, Aspect.SHARE, ""), budget.share
        yield from (((path, Aspect.USER_SHARE, user), share) for user, share in budget.user_shares.items())
        yield from _flattened(budget.children, f"{path}/")


def _rounded(portion: Portion | None) -> tuple[float, float] | None:
    return (round(portion.of_parent, 9), round(portion.of_cluster, 9)) if portion else None
