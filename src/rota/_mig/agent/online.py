"""The agent's online form: it decides only what is due now, and is asked again when a task ends or arrives."""

from rota._mig.agent.board import Board, fitting_place, with_stand_ins
from rota._mig.agent.network import Weights
from rota._mig.agent.planner import play
from rota._mig.agent.process import WINDOW, Process
from rota._mig.agent.weights import shipped_weights
from rota._mig.running.situation import Situation, Turn


def replan(situation: Situation, weights: Weights | None = None) -> list[Turn]:
    """The agent's moves until nothing more is due now. There is at least one, if any task waits."""
    geometry, tasks = situation.geometry, list(situation.waiting)
    if not tasks:
        return []
    # The policy cares only when the last task ends, so alone it could pass over a task for ever.
    overdue = [task for task in tasks if task in situation.overdue]
    if overdue:
        tasks = [*overdue, *(task for task in tasks if task not in situation.overdue)][:WINDOW]
    board = Board(geometry, [outset.barred for outset in situation.outsets])
    times = with_stand_ins(geometry, [situation.waiting[task] for task in tasks])
    process = Process(board, board.table(times), situation.outsets)
    # Slices that a destroy has just emptied count as free now.
    due_by = process.now + max(geometry.destroy_s.values()) + 1e-9
    turns = []
    for move in play(process, weights or shipped_weights(), len(overdue)):
        if move is not None:
            task = tasks[move.task]
            turns.append(Turn(task, move.gpu, fitting_place(geometry, move.place_id, situation.waiting[task])))
        if turns and process.now > due_by:
            break
    return turns
