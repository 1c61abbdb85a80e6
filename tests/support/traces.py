"""Small scenarios written to disk, and simulated from there."""

import csv
import random
from pathlib import Path

import yaml

from rota._files.scenario import read_scenario
from rota._model.units import DAY
from rota._simulator.trial import Trial


def job(name, submit=0, duration=100, **others) -> dict:
    usual = {"project": "a", "user": "ann", "gpus": 8, "min_runtime": 3600, "resumable": "true"}
    return {"id": name, "submit": submit, "duration": duration} | usual | others


def write_scenario(folder: Path, jobs, faults=(), *, nodes="n1", budgets=None, name="lab", **simulation) -> Path:
    """Unless told otherwise: one node of 8 GPUs, shared equally by projects a and b."""
    folder.mkdir(exist_ok=True)
    cluster = {
        "name": name,
        "nodes": [{"names": nodes, "gpus": 8}],
        "budgets": {project: {"share": share} for project, share in (budgets or {"a": 1, "b": 1}).items()},
        "simulation": {"restart_cost": "2m", "stop_time": "30s", "checkpoint_every": "30m"} | simulation,
    }
    (folder / "cluster.yaml").write_text(yaml.safe_dump(cluster, sort_keys=False))
    with (folder / "jobs.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in (job(""), *jobs) for key in row)))
        writer.writeheader()
        writer.writerows(jobs)
    with (folder / "faults.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("node", "from", "until", "kind"), *faults])
    return folder


def write_busy_scenario(folder: Path, seed: int = 1, days: int = 9) -> Path:
    """Four nodes in high demand, with every kind of job and fault that the contract has."""
    draw = random.Random(seed)
    jobs = [
        job(
            f"j{number}",
            submit=draw.randrange(int((days + 0.5) * DAY)),
            duration=draw.choice([0, 60, 900, 7200, 40000]) + draw.randrange(2) * draw.randrange(600),
            project=draw.choice("aabc"),
            user=draw.choice(["ann", "bo"]),
            gpus=(gpus := draw.choice([0, 1, 1, 2, 4, 8, 16, 32])),
            nodes="" if gpus else 1,
            min_runtime=draw.choice([0, 600, 3600, 14400]),
            resumable=draw.choice(["true", "true", "true", "false"]),
            after=f"j{draw.randrange(number)}" if number and draw.random() < 0.1 else "",
        )
        for number in range(days * 40)
    ]
    starts = [draw.randrange(1, int(days * DAY)) for _ in range(days * 2)]
    faults = [
        (f"n{draw.randint(1, 4)}", start, start + draw.choice([0, 600, 50000]), draw.choice(["down", "drain"]))
        for start in starts
    ]
    budgets = {"a": 5, "b": 3, "c": 2}
    return write_scenario(folder, jobs, faults, nodes="n[1-4]", budgets=budgets, until=f"{days}d", measure_from="12h")


def simulated(folder: Path, *overrides: str, policy: str = "rota") -> Trial:
    trial = Trial(read_scenario(folder, overrides), policy)
    trial.run()
    return trial


def attempts(trial: Trial) -> list[tuple]:
    """The job, start, end and outcome of each."""
    return [
        (attempt.work.name, attempt.start, min(attempt.end, trial.end), attempt.outcome or "running")
        for attempt in trial.simulation.attempts
    ]
