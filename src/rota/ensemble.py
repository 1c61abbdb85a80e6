"""Run many short tasks through a tree of managers, on one machine or on all the nodes of a job.

    from rota.ensemble import Executor

    with Executor(journal="sweep.journal") as executor:
        for energy in executor.map(simulate, candidates):
            print(energy)
        model = executor.options(gpus=1, retries=2).submit(train, executor.submit(prepare))

With a journal, the same program resumes after a kill or a preemption. A task whose result was recorded does not
run again; one that was interrupted may run twice.
"""

from rota._ensemble.calls import DependencyError
from rota._ensemble.executor import Executor, Submitter
from rota._ensemble.root import Stopped
from rota._ensemble.tree.policies import Branch, Routing, TaskInfo
from rota._ensemble.work.results import TaskError

__all__ = ["Branch", "DependencyError", "Executor", "Routing", "Stopped", "Submitter", "TaskError", "TaskInfo"]
