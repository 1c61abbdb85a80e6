"""The planner `agent`: the network's best action at each decision, with no search behind it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rota._mig.agent.board import SLOTS, empty_board, fitting_place, with_stand_ins
from rota._mig.agent.features import observe
from rota._mig.agent.network import Weights, decide
from rota._mig.agent.process import WAIT, Process
from rota._mig.agent.weights import shipped_weights
from rota._mig.batch import Batch
from rota._mig.plans import Step
from rota._mig.timetable import empty_timetables, steps_of


class Move(NamedTuple):
    task: int
    gpu: int
    place_id: int  # its index among the placements


def agent(batch: Batch, weights: Weights | None = None) -> list[Step]:
    board = empty_board(batch.geometry, batch.gpus)
    process = Process(board, board.table(with_stand_ins(batch.geometry, batch.times)))
    return timed_steps(batch, filter(None, play(process, weights or shipped_weights())))


def play(process: Process, weights: Weights, urgent: int = 0) -> Iterator[Move | None]:
    """Play a lone episode. Gives each decision once it is taken: a move, or None for a wait.

    The first `urgent` tasks mask all others for as long as the window shows one of them.
    """
    while not process.done:
        offer = process.offer
        if urgent and (rows := offer.tasks < urgent).any():
            offer = replace(offer, fits=offer.fits & rows[:, None])
        action = decide(weights, observe(process), offer)
        move = move_of(process, action)
        process.step(action)
        yield move


def move_of(process: Process, action: int) -> Move | None:
    """What an action would do now, in a lone episode."""
    if action == WAIT:
        return None
    row, slot = divmod(action - 1, SLOTS)
    return Move(int(process.offer.tasks[row]), *process.board.seats[process.offer.places[slot]])


def timed_steps(batch: Batch, moves: Iterable[Move]) -> list[Step]:
    """The moves in their order, with one create or destroy at a time on each GPU."""
    timetables = empty_timetables(batch.geometry, batch.gpus)
    for task, gpu, place_id in moves:
        place = batch.geometry.placements[fitting_place(batch.geometry, place_id, batch.times[task])]
        timetables[gpu].run(task, batch.times[task][place.size], place)
    return steps_of(timetables)
