import json
import math

import pytest

from rota import InputError, mig


def sizes_run(plan):
    return {step.task: step.size for step in plan.steps if step.op == "run"}


def test_a_plan_as_a_dict_has_the_promised_fields():
    assert json.loads(json.dumps(mig.plan([{1: 70, 7: 14}]).to_dict())) == {
        "makespan": 14.24,
        "lower_bound": 10,
        "steps": [
            {"op": "create", "size": 7, "slice": 0, "start": 0, "end": 0.24},
            {"op": "run", "size": 7, "slice": 0, "start": 0.24, "end": 14.24, "task": 0},
        ],
    }


def test_steps_name_their_gpu_when_there_are_several():
    plan = mig.plan([{7: 10}, {7: 10}], gpus=2).to_dict()
    assert {step["gpu"] for step in plan["steps"]} == {0, 1}
    assert (plan["makespan"], plan["lower_bound"]) == (10.24, 10)


def test_no_tasks_make_an_empty_plan():
    assert mig.plan([]).to_dict() == {"makespan": 0, "lower_bound": 0, "steps": []}


def test_text_from_json_or_csv_reads_as_numbers():
    assert mig.plan([{"1": "3.5", " 2": "inf"}], "a100") == mig.plan([{1: 3.5}])


def test_sizes_that_only_other_models_have_are_passed_over():
    assert sizes_run(mig.plan([{1: 9, 3: 1, 7: 1}], "A30")) == {0: 1}


@pytest.mark.parametrize(("gpu", "size"), [("A100", 3), ("H100", 2), ("B200", 1)])
def test_a_task_gets_an_instance_with_enough_memory(gpu, size):
    assert sizes_run(mig.plan([{1: 10, 2: 20, 3: 30}], gpu, memory_gb=[20])) == {0: size}


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ({1: 5, 2: -1}, "the time at size 2 is negative"),
        ({2: -math.inf}, "the time at size 2 is negative"),
        ({2: None}, "the time at size 2 is missing"),
        ({2: " "}, "the time at size 2 is missing"),
        ({2: math.nan}, "the time at size 2 is not a number"),
        ({2: "soon"}, "the time at size 2 is not a number: 'soon'"),
        ({2: True}, "the time at size 2 is not a number"),
        ({2: [1]}, "the time at size 2 is not a number"),
        ({2: 1e300}, "the time at size 2 is too large"),
        ({2: 10**400}, "the time at size 2 is too large"),
        ({5: 1}, "5 is not a size"),
        ({1: 1, "1": 2}, "size 1 is given twice"),
        ({}, "it fits no size"),
        ({1: math.inf}, "it fits no size"),
        ([1, 2], "expected {size: seconds}"),
    ],
)
def test_a_bad_row_is_refused_by_its_index_or_name(row, complaint):
    for label, names in (("1", None), ("lu", ["bfs", "lu"])):
        with pytest.raises(InputError) as refusal:
            mig.plan([{1: 1}, row], names=names)
        assert str(refusal.value).startswith(f"Task {label}: {complaint}")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"memory_gb": [11]}, "Task 0: it fits no size: it needs 11 GB.* at most 10 GB"),
        ({"memory_gb": [-1]}, "Task 0: its memory is negative"),
        ({"memory_gb": [1, 2]}, "one entry for each task"),
        ({"memory_gb": 4}, "must be a list"),
        ({"gpus": 0}, "number of GPUs"),
        ({"gpus": 1.5}, "number of GPUs"),
        ({"gpu": "T4"}, "no GPU model 'T4'"),
        ({"planner": "serch"}, "Did you mean 'search'"),
    ],
)
def test_a_bad_option_is_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        mig.plan([{1: 2, 2: 1}], **options)
