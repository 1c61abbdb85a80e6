import asyncio

from rota._errors import RotaError
from rota._model.cluster import BudgetSpec
from rota._model.units import DAY, HOUR
from rota._server.answers.previewer import Previewer, question_about

AFTER = (BudgetSpec("a", 3), BudgetSpec("b", 1))


def test_only_recent_jobs_and_unfinished_ones_are_read(control):
    control.end(control.submit(gpus=1))
    running = control.submit(gpus=1)
    control.pass_time(15 * DAY)
    recent = [control.submit(gpus=1) for _ in range(3)]
    whole, cut = (question_about(control.controller.present(), AFTER, most) for most in (100, 2))
    assert ([job.spec.id for job in whole.jobs], whole.shortened) == (recent[::-1], False)
    assert [job.spec.id for job in whole.older] == [running]
    assert (len(cut.jobs), cut.shortened) == (2, True)


def test_a_crowd_of_previews_is_turned_away_and_the_first_is_answered(control):
    for project in "abababab":
        control.submit(project=project, gpus=2)
    control.pass_time(12 * HOUR)

    async def crowd():
        previewer, present = Previewer(), control.controller.present()
        first, *waiting, last = (asyncio.create_task(previewer.preview(present, AFTER)) for _ in range(6))
        (refusal,) = await asyncio.gather(last, return_exceptions=True)
        for task in waiting:
            task.cancel()
        return await first, refusal

    answer, refusal = asyncio.run(crowd())
    assert "More GPU time for a" in answer.summary
    assert isinstance(refusal, RotaError)
    assert "one at a time" in str(refusal)
