"""Researchers and an operator. Each repeats a request until it gets an answer."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from rota._api.budgets import BudgetEdit, BudgetProposal
from rota._api.config import ConfigRequest
from rota._api.nodes import NodeOrder, ResumeOrder, WindowRequest
from rota._api.request import JobRequest
from rota._errors import InputError, NotFoundError
from rota._model.cluster import NodeState
from rota._model.retention import RetentionSettings
from rota._server.budgets.orders import BudgetOrders
from rota._server.config.changes import ConfigChanges
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._server.jobs.orders import JobOrders
from rota._server.jobs.submissions import Submission, can_share_a_step
from rota._server.nodes.orders import NodeOrders
from rota._server.retention.pruner import prune
from rota._server.users import people as users
from rota._store.errors import StoreError
from tests.control_plane.network import GPUS
from tests.control_plane.servers import Crash
from tests.control_plane.supervisors import Program
from tests.control_plane.weather import STORM
from tests.support.books import post_books

PROJECTS = ("a/x", "a/y", "b")
_ROOT = Caller("root", "/")
_NO_FOLDERS = SimpleNamespace(old_runs=dict)


class People:
    def __init__(self, world, seed: int) -> None:
        self._world, self._witness = world, world.witness
        self._random = draw = random.Random(f"people {seed}")
        self._ids: list[int] = []  # that were acknowledged: jobs, and arrays
        self.unanswered = 0
        for number in range(draw.randint(3, 7)):
            world.agenda.after(STORM * draw.random() ** 2 * 0.8 + 2, self._submit, f"w{number}")
        orders = [self._cancel, self._hold, self._requeue, self._take_out, self._plan_maintenance, self._pause]
        orders += [self._change_budget, self._change_config, self._prune]
        for _ in range(draw.randint(0, 4)):
            world.agenda.after(draw.uniform(5, STORM), draw.choice(orders))
        world.agenda.after(draw.uniform(5, STORM), self.look)
        world.agenda.after(STORM, self._tidy_up)

    def ask(self, what: str, work: Callable[[Controller], object], on_answer: Callable = lambda _: None) -> None:
        self.unanswered += 1
        self._try(what, work, on_answer, patience=0.5)

    def look(self) -> None:
        def inspect(controller: Controller) -> None:
            scheduler = controller.scheduler()
            if controller is getattr(self._world.server, "controller", None):
                self._witness.inspect(controller, scheduler)

        self.ask("look at the queue", inspect)

    def declare_off(self, node) -> None:
        """Never once the node is on again: Rota takes an operator's word."""
        order = NodeOrder([node.name])
        self.ask(f"node off {node.name}", lambda c: node.is_off and NodeOrders(c, _ROOT).declare_off(order))

    def _try(self, what: str, work: Callable, on_answer: Callable, patience: float) -> None:
        world = self._world
        server = world.deposed if world.deposed and world.deposed.ready and patience < 1 else world.server
        try:
            if not server.ready:
                raise Crash
            world.story.tell(f"request: {what}")
            answer = server.call(work)
            if world.weather.strikes("answer to a client lost", ""):
                raise Crash
        except (InputError, NotFoundError) as refusal:
            world.story.tell(f"refused: {refusal}")
            world.story.states["request refused"] += 1
            self.unanswered -= 1
        except (Crash, StoreError):
            world.agenda.after(patience, self._try, what, work, on_answer, min(2 * patience, 5))
        else:
            self.unanswered -= 1
            on_answer(answer)

    # Researchers

    def _submit(self, name: str) -> None:
        """Now and then it shares its step with another submission, and with a repeat of its own."""
        batch = [self._submission(name)]
        if self._random.random() < 0.2 and can_share_a_step(batch[0].request):
            other = self._submission(f"{name}b")
            batch += [other, batch[0]] if can_share_a_step(other.request) else batch

        def submit(controller: Controller) -> list[int]:
            answers = controller.submit_all(batch)
            if error := next((each for each in answers if isinstance(each, Exception)), None):
                raise error
            return answers

        def on_answer(ids: list[int]) -> None:
            for submission, job in zip(batch, ids, strict=True):
                self._witness.acknowledged(submission.key, job)
                self._ids.append(job - bool(submission.request.array))

        self.ask(f"submit {name}", submit, on_answer)

    def _submission(self, name: str) -> Submission:
        request = self._witness.requests[name] = self._request(name)
        return Submission(request, Caller(self._random.choice(("ada", "bob")), "/"), key=name)

    def _request(self, name: str) -> JobRequest:
        pick, chance = self._random.choice, self._random.random
        program = Program(pick((3, 12, 30, 90)), pick((0, 0, 0, 0, 1, 2)), pick(("exit", "die", "ignore", "finish")))
        nodes = pick((1, 1, 1, 2, 2, 3))
        request = JobRequest(
            program.command(),
            name=name,
            project=pick(PROJECTS),
            gpus=nodes * pick((1, GPUS, GPUS)),
            nodes=nodes,
            min_runtime=pick((0, 0, 10, 20, 45)),
            grace=pick((3, 9)),
            resumable=chance() < 0.85,
            priority=pick((0, 0, 5)),
            retries=pick((0, 1, 2)),
            time_limit=60 if chance() < 0.1 else None,
            restart_member=nodes > 1 and chance() < 0.4,
            pack="rack" if nodes == 2 and chance() < 0.3 else (),
        )
        if nodes == 1 and chance() < 0.25:
            request = replace(request, array=pick(("0-1", "0-2%1", "0-2%2")))
        if self._ids and chance() < 0.2:
            request = replace(request, **{pick(("after", "after_any")): [pick(self._ids)]})
        return request

    def _cancel(self) -> None:
        if job := self._some_job():
            self._witness.jobs[job].cancel_asked = True
            self.ask(f"cancel {job}", lambda c: c.cancel(job, _ROOT), lambda _: self._witness.cancelled(job))

    def _hold(self) -> None:
        if job := self._some_job(running=False):

            def on_answer(_: None) -> None:
                self._witness.jobs[job].held = True

            self.ask(f"hold {job}", lambda controller: JobOrders(controller, "root").hold(job), on_answer)

    def _requeue(self) -> None:
        if job := self._some_job(running=True):
            self._witness.jobs[job].requeue_asked = True
            self.ask(f"requeue {job}", lambda controller: JobOrders(controller, "root").requeue(job))

    def _some_job(self, running: bool | None = None) -> int | None:
        jobs = [job.id for job in self._witness.unfinished.values() if running in (None, bool(job.live))]
        return self._random.choice(jobs) if jobs else None

    # The operator

    def _take_out(self) -> None:
        node, state = self._random.choice(self._world.node_names), self._random.choice(("drain", "down"))
        self._witness.ordered.add((node, state))
        self.ask(f"{state} {node}", lambda c: NodeOrders(c, _ROOT).take_out(NodeState(state), NodeOrder([node])))
        self._world.agenda.after(self._random.choice((1, 20, 60)), self._resume, [node], False)

    def _resume(self, nodes: list[str], force: bool) -> None:
        self.ask(f"resume {nodes}", lambda c: NodeOrders(c, _ROOT).resume(ResumeOrder(nodes, force)))

    def _plan_maintenance(self) -> None:
        node, start = self._random.choice(self._world.node_names), self._world.clock.time() + 60
        self.ask(f"maintain {node}", lambda c: NodeOrders(c, _ROOT).plan(WindowRequest([node], start, start + 20)))

    def _pause(self) -> None:
        def unpause() -> None:
            self.ask("unpause", lambda controller: JobOrders(controller, "root").unpause())

        self.ask("pause", lambda c: JobOrders(c, "root").pause(), lambda _: self._world.agenda.after(15, unpause))

    def _change_budget(self) -> None:
        edit = BudgetEdit(self._random.choice(("a", *PROJECTS)), share=self._random.choice((0.2, 3, 10)))

        def change(controller: Controller) -> None:
            known = users.People(controller.store, _ROOT, "token")
            root = users.Bearer("root", "/", None, user=known.owner, token=None)
            BudgetOrders(controller, known).change(BudgetProposal([edit]), root)
            self._world.story.states["budgets changed"] += 1

        self.ask(f"set the share of {edit.path} to {edit.share}", change)

    def _change_config(self) -> None:
        file, pick = self._world.file, self._random.choice
        policy = file["policy"] | {"preemption_margin": pick((0.01, 0.3)), "long_wait": pick(("20s", "5m"))}
        faults = file["faults"] | {"lease": f"{pick(self._world.leases)}s"}
        request = ConfigRequest(file | {"policy": policy, "faults": faults}, "/cluster.yaml")

        def apply(controller: Controller) -> None:
            self._world.story.states["configuration changed"] += ConfigChanges(controller).apply(request).applied

        self.ask(f"apply a file with {faults}", apply)

    def _prune(self) -> None:
        def work(controller: Controller) -> None:
            if self.unanswered > 1:  # a key is kept as long as its job, which is days and not these seconds
                return
            store, now = controller.store, controller.now()
            self._world.keep_journal()
            self._witness.pruned_until = now - 10
            post_books(store, now)
            for write in prune(store, _NO_FOLDERS, Path("/nonexistent"), RetentionSettings(jobs=10, events=10), now):
                if write:
                    with store.transaction() as connection:
                        write(connection)

        self.ask("prune", work)

    def _tidy_up(self) -> None:
        """Undo what people did. It asks nothing where nothing is amiss, as a request could hide a missed wake-up."""
        self._world.sick.clear()
        for job in self._witness.unfinished.values():
            if job.on_hold:
                self.ask(f"release {job.id}", partial(_release, job))
        if out := [node for node, state in self._witness.node_states.items() if state in ("drain", "down")]:
            self._resume(out, force=True)
        self._world.agenda.after(30, self._tidy_up)


def _release(job, controller: Controller) -> None:
    job.held = False  # at each try, as a repeat may follow a later hold
    JobOrders(controller, "root").release(job.id)
