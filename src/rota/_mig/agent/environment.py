"""The agent's decision process as a Gymnasium environment, for those who bring their own learner."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rota._errors import InputError
from rota._mig.agent.board import SLOTS, empty_board
from rota._mig.agent.features import PAIR_FEATURES, STATE_FEATURES, Features, observe
from rota._mig.agent.planner import Move, move_of, timed_steps
from rota._mig.agent.process import ACTIONS, WINDOW, Flags, Process
from rota._mig.batch import Batch, check_whole, checked_batch
from rota._mig.plans import make_plan
from rota._mig.workloads import MIXES, MOST_TASKS, TRAINING_SEEDS, generate_batch
from rota._model.geometry import Geometry

Seen = dict[str, Features]


class MigEnvironment(gymnasium.Env[Seen, np.int64]):  # type: ignore[misc]
    """An episode plans one batch. Its rewards add up to minus the plan's makespan over the area bound."""

    def __init__(self, geometry: Geometry, gpus: int, tasks: int, mixes: Sequence[str] | None) -> None:
        check_whole(tasks, "tasks", 1, MOST_TASKS)
        self._geometry, self._gpus, self._tasks = geometry, gpus, tasks
        self._mixes = [mixes] if isinstance(mixes, str) else list(mixes or MIXES)
        for mix in self._mixes:
            checked_batch(generate_batch(1, mix, 0, geometry.sizes), geometry, gpus=gpus)
        self._board = empty_board(geometry, gpus)
        self.action_space = spaces.Discrete(ACTIONS)
        self.observation_space = spaces.Dict(
            pairs=spaces.Box(-1, 1, (WINDOW, SLOTS, PAIR_FEATURES)), state=spaces.Box(-1, 1, (STATE_FEATURES,))
        )
        self._episode: tuple[Batch, Process, list[Move]] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Seen, dict[str, Any]]:
        """`options` may give the batch, as the `times` and `memory_gb` of `rota.mig.plan`."""
        super().reset(seed=seed)
        options = options or {}
        times = options.get("times")
        if times is None:
            mix = self._mixes[self.np_random.integers(len(self._mixes))]
            times = generate_batch(
                self._tasks, mix, int(self.np_random.integers(*TRAINING_SEEDS)), self._geometry.sizes
            )
        batch = checked_batch(times, self._geometry, gpus=self._gpus, memory_gb=options.get("memory_gb"))
        if not batch.lower_bound:
            raise InputError("An episode needs at least one task that takes time.")
        self._episode = batch, Process(self._board, self._board.table(batch.times)), []
        return self._seen(), self._info()

    def step(self, action: np.int64) -> tuple[Seen, float, bool, bool, dict[str, Any]]:
        """A masked action is replaced by the first that is possible, so learners that ignore masks still finish."""
        batch, process, moves = self._begun()
        if process.done:
            raise gymnasium.error.ResetNeeded("The episode is over: call reset.")
        if not self.action_space.contains(action):
            raise InputError(f"An action is a whole number from 0 to {ACTIONS - 1}, not {action!r}.")
        mask = self.action_masks()
        taken = int(action if mask[action] else mask.argmax())
        if (move := move_of(process, taken)) is not None:
            moves.append(move)
        before = float(process.makespan)
        process.step(taken)
        after, info = float(process.makespan), self._info() | {"action": taken}
        if process.done:
            info["plan"] = make_plan(batch, lambda _: timed_steps(batch, moves))
            after = info["plan"].makespan
        return self._seen(), (before - after) / batch.lower_bound, process.done, False, info

    def action_masks(self) -> Flags:
        """Which actions are possible. Stable-Baselines3's MaskablePPO looks for this name."""
        possible = self._begun()[1].offer.mask()
        return np.pad(possible, (0, ACTIONS - len(possible)))

    def _begun(self) -> tuple[Batch, Process, list[Move]]:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("No episode has begun: call reset.")
        return self._episode

    def _seen(self) -> Seen:
        process = self._begun()[1]
        seen, shown = observe(process), process.offer.shown
        pairs = np.zeros((WINDOW, SLOTS, PAIR_FEATURES), dtype=np.float32)
        pairs[: shown.sum()] = seen.pairs.transpose(1, 2, 0)[shown]
        return {"pairs": pairs, "state": seen.state}

    def _info(self) -> dict[str, Any]:
        offer = self._begun()[1].offer
        return {"action_mask": self.action_masks(), "tasks": offer.tasks[offer.shown].tolist()}
