"""The decision process that the agent plays, for one episode or for many at once.

A move names a waiting task and a size, or waits. Of all the placements of a size, only the one that can start a task
first is on offer, which folds symmetric choices into one. If that instance exists and is idle, the move assigns the
task to it. If it does not exist, the move reconfigures for the task, even while the slices are busy. If it exists and
is busy, the move is masked, and the agent may wait for it instead.

With many episodes, each array has one more axis than its comment says: the last, for the episode. A lone episode does
without, as NumPy is several times quicker on scalars than on arrays of one number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rota._mig.agent.board import NEVER, SLOTS, Board, Floats, Indexes
from rota._mig.batch import Outset

Flags = NDArray[np.bool_]

WINDOW = 16  # the most tasks that one decision chooses among
WAIT = 0  # any other action is 1 + SLOTS * (the task's row in the window) + slot
ACTIONS = 1 + WINDOW * SLOTS
_NOBODY = -1
_ROWS, _LAST_TURN = np.arange(WINDOW), np.iinfo(np.intp).max


@dataclass(slots=True)
class Offer:
    """What can be done now."""

    tasks: Indexes  # [row]: the window, in which the tasks that wait come first
    shown: Flags  # [row]: whether the row holds a task that waits
    times: Floats  # [row, slot]
    places: Indexes  # [slot]: the placement on offer
    live: Flags  # [slot]: whether its instance exists
    starts: Floats  # [slot]: the seconds from now until it could start a task
    busy: Flags  # [slot]: whether it exists, and is running a task
    fits: Flags  # [row, slot]: whether the task waits, and the size can run it

    def mask(self) -> Flags:
        """[action]: which are possible. Waiting is, if some task could use a busy instance."""
        moves = (self.fits & ~self.busy).reshape(-1, *self.busy.shape[1:])
        return np.insert(moves, WAIT, (self.fits & self.busy).any(axis=(0, 1)), axis=0)


class Process:
    """Times leave out any wait for another instance's create or destroy. `Timetable` adds that to a finished plan."""

    def __init__(self, board: Board, times: Floats, outsets: Sequence[Outset] = ()) -> None:
        """`times` has the seconds by task and slot. Without `outsets`, the GPUs start empty."""
        self.board, self.times = board, times
        count, _, *episodes = times.shape
        self.each = tuple(np.arange(number) for number in episodes)  # ends an index that differs by episode
        column = (-1, *[1] * len(episodes))
        self.widths = board.widths.reshape(column)
        self._slots, self._create = np.arange(SLOTS).reshape(column), board.create.reshape(column)
        self._placements = np.arange(len(board.seats)).reshape(column)
        self._counted = np.arange(len(board.covers)).reshape(column)[:, None] < self.widths  # not padding

        self.free = np.zeros((board.slices, *episodes))  # when each slice's last task ends, and never before now
        self._clear = self.free.copy()  # when its instance could be gone
        self._owner = np.full(self.free.shape, _NOBODY)
        self._occupy(outsets)
        self.now = self.free.min(axis=0)
        self.waiting = np.ones((count, *episodes), dtype=np.bool_)
        self.left = np.full(episodes, count)
        self._most_left = count

        work = times * self.widths
        self.least_work: Floats = work.min(axis=1)
        self._thriftiest: Indexes = work.argmin(axis=1)
        # [slot]: the least work of the waiting tasks for which that size wastes least
        self.demand: Floats = ((self._thriftiest[:, None] == self._slots) * self.least_work[:, None]).sum(axis=0)
        if count > WINDOW:
            self._rank(work)
        self.offer = self._offer()

    @property
    def done(self) -> bool:
        return not self._most_left

    @property
    def makespan(self) -> Floats:
        return np.asarray(self.free.max(axis=0))

    def idleness(self) -> Floats:
        """[slot]: the slice-seconds that the placement on offer would stand idle before its task starts."""
        since = self.free[self.board.covers.take(self.offer.places, axis=1), *self.each]
        return np.asarray(((self.offer.starts + self.now - since) * self._counted).sum(axis=0))

    def step(self, actions: Any) -> None:
        """Take a possible action: a number, or one for each episode. Episodes that are over ignore theirs."""
        if self.each:
            waits, moves = (actions == WAIT) & (self.left > 0), ((actions != WAIT) & (self.left > 0)).nonzero()
            self._move(moves, actions[moves])
            self._wait(waits)
            self._most_left = int(self.left.max())
        elif actions == WAIT:
            self._wait(True)
        else:
            self._move((), actions)
            self._most_left -= 1
        self.now = self.free.min(axis=0)  # there is nothing to decide while every slice is busy
        self.offer = self._offer()

    def _wait(self, waits: Flags | bool) -> None:
        """Until the first of the busy instances that some task could use is idle."""
        offer = self.offer
        ends = self.free[self.board.firsts[offer.places], *self.each]
        until = np.where(offer.busy & offer.fits.any(axis=0), ends, NEVER).min(axis=0) * waits
        np.maximum(self.free, until, out=self.free)
        np.maximum(self._clear, until, out=self._clear)

    def _move(self, at: tuple[Indexes, ...], actions: Any) -> None:
        board, offer = self.board, self.offer
        rows, slots = divmod(actions - 1, SLOTS)
        tasks, places = offer.tasks[rows, *at], offer.places[slots, *at]
        ends = self.now[at] + offer.starts[slots, *at] + offer.times[rows, slots, *at]
        # An instance that is wider than the new one leaves its other slices empty.
        former = self._owner[board.firsts[places], *at]
        vacated = board.covers[:, former + (former == _NOBODY) * (places - former)], *at
        self.free[vacated] = self._clear[vacated]
        self._owner[vacated] = _NOBODY
        covered = board.covers[:, places], *at
        self.free[covered] = ends
        self._clear[covered] = ends + board.destroy[places]
        self._owner[covered] = places
        self.waiting[tasks, *at] = False
        self.left[at] -= 1
        self.demand[self._thriftiest[tasks, *at], *at] -= self.least_work[tasks, *at]

    def _offer(self) -> Offer:
        board, each = self.board, self.each
        live = self._owner[board.firsts] == self._placements
        starts = np.where(live, self.free[board.firsts], self._clear[board.covers].max(axis=0) + self._create)
        places = board.options[starts[board.options].argmin(axis=0), self._slots]
        live, starts = live[places, *each], starts[places, *each] - self.now
        tasks = self._window()
        shown = self.waiting[tasks, *each]
        if each or self.done:
            times = np.where(shown[:, None], self.times[tasks[:, None], self._slots, *each], NEVER)
        else:
            times = self.times.take(tasks, axis=0)
        return Offer(tasks, shown, times, places, live, starts, live & (starts > 0), times < NEVER)

    def _window(self) -> Indexes:
        """All the waiting tasks if they are few, or else those at the front of each size's ranking."""
        if self._most_left <= WINDOW:
            return (~self.waiting).argsort(axis=0, kind="stable")[: max(self._most_left, 1)]
        ahead = self.waiting.take(self._ranked).cumsum(axis=0) * SLOTS + self._handicap
        turn = np.where(self.waiting, ahead.take(self._position).min(axis=0), _LAST_TURN)
        return turn.argpartition(_ROWS, axis=0)[:WINDOW]

    def _rank(self, work: Floats) -> None:
        """For each size, put first the tasks that waste least on it, and among equals the largest."""
        largest_first = np.broadcast_to(-self.least_work[:, None], work.shape)
        order = np.lexsort((largest_first, work / self.least_work[:, None]), axis=0)
        unfit = np.take_along_axis(self.times, order, axis=0) >= NEVER
        self._handicap = self._slots + unfit * (len(work) + 1) * SLOTS
        self._ranked = np.ravel_multi_index((order, *self.each), self.waiting.shape)
        position = np.ravel_multi_index((order.argsort(axis=0), self._slots, *self.each), order.shape)
        self._position = np.asarray(position).swapaxes(0, 1).copy()  # [slot, task]: where it is in the ranking

    def _occupy(self, outsets: Sequence[Outset]) -> None:
        board = self.board
        indexes = {seat: index for index, seat in enumerate(board.seats)} if outsets else {}
        for gpu, outset in enumerate(outsets):
            for place_id, seconds in outset.live.items():
                place = board.geometry.placements[place_id]
                slices = [board.slice_of[gpu, number] for number in place.blocked if (gpu, number) in board.slice_of]
                self.free[slices] = seconds
                self._clear[slices] = seconds + board.geometry.destroy_s[place.size]
                self._owner[slices] = indexes.get((gpu, place_id), _NOBODY)
