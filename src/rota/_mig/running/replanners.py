"""The ways to plan in the middle of a run, by the names that users give."""

from rota._mig.batch import Batch
from rota._mig.layout import Layout
from rota._mig.planners import find_planner
from rota._mig.plans import Planner, make_plan
from rota._mig.running.hedged import search_again
from rota._mig.running.situation import Replanner, Situation, Turn


def find_replanner(name: str) -> Replanner:
    planner = find_planner(name)
    if name == "agent":
        from rota._mig.agent.online import replan

        return replan
    return search_again if name == "search" else batch_by_batch(planner)


def batch_by_batch(planner: Planner) -> Replanner:
    """Keeps to a plan until its last task has started, and then plans all that came meanwhile."""

    def answer(situation: Situation) -> list[Turn]:
        if situation.turns:
            return list(situation.turns)
        tasks = list(situation.waiting)
        batch = Batch(situation.geometry, tuple(situation.waiting.values()), len(situation.outsets))
        steps = make_plan(batch, planner).steps
        layout = Layout(batch, steps, situation.outsets)
        for index, (gpu, place_id) in list(layout.seats.items()):
            if place_id in situation.outsets[gpu].barred:  # these planners know only empty GPUs
                layout.insert(index)
        return [Turn(tasks[step.task], *layout.seats[step.task]) for step in steps if step.task is not None]

    return answer
