"""Who gains and who waits longer, and which differences are large enough to trust."""

from collections.abc import Iterator, Sequence
from math import isclose, sqrt
from statistics import fmean, stdev

from rota._api.preview import Contrast, Effect, Trend
from rota._model.budget_paths import lineage, parent_of
from rota._model.cluster import BudgetSpec, ClusterSpec
from rota._model.units import listed
from rota._preview.replays import Party, Tallies, Tally

Pair = tuple[Tallies, Tallies]  # one replay without the change, and with it

# Student's t at 95%, two-sided, by the number of replays.
_T_BY_REPLAYS = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57}
MOST_REPLAYS = max(_T_BY_REPLAYS)
FEWEST_JOBS = 3  # whose mean wait says anything

# The least part of a figure by which it must move. One replay cannot measure chance, so it is asked for far more.
LEAST_HOURS, LEAST_WAIT = 0.02, 0.05
_LONE_REPLAY_FACTOR = 5
_LEAST_SECONDS = 1.0

_HOURS_WORDS = {Trend.MORE: "gains GPU time", Trend.LESS: "loses GPU time"}
_WAIT_WORDS = {Trend.MORE: "waits longer", Trend.LESS: "waits less"}


def effects(before: ClusterSpec, after: ClusterSpec, pairs: Sequence[Pair]) -> tuple[Effect, ...]:
    found = []
    for party, share_before, share_after in _parties(before, after, pairs):
        tallies = [(without.get(party, Tally()), within.get(party, Tally())) for without, within in pairs]
        jobs = tallies[0][0].jobs, tallies[0][1].jobs
        hours = _contrast([(one.gpu_hours, other.gpu_hours) for one, other in tallies], LEAST_HOURS)
        wait = None
        if all(jobs):
            waits = [(one.waited / one.jobs, other.waited / other.jobs) for one, other in tallies]
            wait = _contrast(waits, LEAST_WAIT, _LEAST_SECONDS, trusted=min(jobs) >= FEWEST_JOBS)
        found.append(Effect(*party, share_before, share_after, max(jobs), hours, wait, _verdict(*jobs, hours, wait)))
    return tuple(found)


def summary(found: Sequence[Effect], shortened: bool) -> str:
    """It names projects and users. The budgets above them would only repeat it."""
    parents = {parent_of(effect.budget) for effect in found if effect.jobs}
    own = [effect for effect in found if effect.user or effect.budget not in parents]
    groups = {
        "More GPU time": [each for each in own if each.gpu_hours.trend is Trend.MORE],
        "Less GPU time": [each for each in own if each.gpu_hours.trend is Trend.LESS],
        "Longer waits": [each for each in own if each.wait and each.wait.trend is Trend.MORE],
        "Shorter waits": [each for each in own if each.wait and each.wait.trend is Trend.LESS],
    }
    if said := [f"{what} for {listed([_name(each) for each in who])}." for what, who in groups.items() if who]:
        return " ".join(said)
    if shortened:
        return (
            "The jobs that could be simulated in time are too few to show a difference, though there may be one. "
            "While budgets compete for GPUs, each gets about its share."
        )
    if not any(each.jobs for each in own if not _keeps_share(each)):
        return "Those whose shares change had no funded jobs lately, so the past cannot show what they would get."
    if any(contrast and contrast.trend is Trend.UNCLEAR for each in own for contrast in (each.gpu_hours, each.wait)):
        return "No difference is large enough to trust."
    return "The recent jobs would have run just the same. Shares matter only while budgets compete for GPUs."


def _keeps_share(effect: Effect) -> bool:
    """Only the users of a project where some member's share changes are listed, and that moves them all."""
    before, after = effect.share_before or 0.0, effect.share_after or 0.0
    return effect.user is None and isclose(before, after, rel_tol=1e-6)


def _name(effect: Effect) -> str:
    return f"{effect.user} in {effect.budget}" if effect.user else effect.budget


def _parties(
    before: ClusterSpec, after: ClusterSpec, pairs: Sequence[Pair]
) -> Iterator[tuple[Party, float | None, float | None]]:
    """Each budget of either tree, and the users of a project whose members' shares differ."""
    trees = [{path: (spec, part) for path, spec, part in each.walk_budgets()} for each in (before, after)]
    place = {path: number for number, path in enumerate({**trees[0], **trees[1]})}

    def order(path: str) -> list[int]:
        return [place[each] for each in lineage(path)][::-1]

    for path in sorted(place, key=order):
        old, new = (tree.get(path) for tree in trees)
        yield (path, None), old[1] if old else None, new[1] if new else None
        if old and new and (changed := _users_changed(old[0], new[0])):
            active = {user for budget, user in pairs[0][0] if budget == path and user}
            for user in sorted(active | changed):
                yield (path, user), old[0].share_of(user), new[0].share_of(user)


def _users_changed(old: BudgetSpec, new: BudgetSpec) -> set[str]:
    named = {*old.user_shares, *new.user_shares}
    return {user for user in named if old.share_of(user) != new.share_of(user)}


def _contrast(
    values: Sequence[tuple[float, float]], least_part: float, least: float = 0.0, *, trusted: bool = True
) -> Contrast:
    before, after = (fmean(side) for side in zip(*values, strict=True))
    differences = [other - one for one, other in values]
    noise = max(least, least_part * max(before, after))
    if len(values) == 1:
        noise *= _LONE_REPLAY_FACTOR
    else:
        noise = max(noise, _T_BY_REPLAYS[len(values)] * stdev(differences) / sqrt(len(values)))
    if all(abs(difference) < 1e-9 for difference in differences):
        trend = Trend.SAME
    elif abs(after - before) <= noise or not trusted:
        trend = Trend.UNCLEAR
    else:
        trend = Trend.MORE if after > before else Trend.LESS
    return Contrast(round(before, 6), round(after, 6), trend, round(noise, 6))


def _verdict(jobs_before: int, jobs_after: int, hours: Contrast, wait: Contrast | None) -> str:
    if not jobs_after:
        return "its funded jobs could not have run" if jobs_before else "no funded jobs to go by"
    said = [_HOURS_WORDS.get(hours.trend), _WAIT_WORDS.get(wait.trend) if wait else None]
    if any(said):
        return ", ".join(filter(None, said))
    if hours.trend is Trend.SAME and (wait is None or wait.trend is Trend.SAME):
        return "no change"
    return "too few jobs to tell" if jobs_after < FEWEST_JOBS else "too small a difference to trust"
