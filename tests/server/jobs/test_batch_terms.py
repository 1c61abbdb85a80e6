"""What a batch script comes to on a given cluster."""

from dataclasses import replace

import pytest

from rota._cli.wording import contract
from rota._errors import InputError
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._server.config.setup import Setup
from rota._server.jobs.batch_terms import with_batch_terms
from rota._server.jobs.reports import Reports
from rota._server.users.people import ForbiddenError
from rota._slurm.script import read_script
from rota._slurm.translation import translate
from tests.support.budgets import Office
from tests.support.control import ADA
from tests.support.reference import SAMPLES, needs

GB = 1 << 30
HEADERS = SAMPLES / "sbatch_headers"
CLUSTER = ClusterSpec(
    "lab",
    (
        *(NodeSpec(f"h{n}", 8, "NVIDIA H100 80GB", 96, 1024 * GB, {"rack": f"r{n // 4}"}) for n in range(8)),
        *(NodeSpec(f"v{n}", 4, "V100", 40, 192 * GB, {"rack": "old", "v100-16g": "true"}) for n in range(2)),
    ),
    (BudgetSpec("language", 1, (BudgetSpec("pretrain", 1),)), BudgetSpec("vision", 1)),
    topology=("rack",),
)


def request_of(options, **flags):
    return replace(translate(f"#SBATCH {options}\ntrue", "job.sbatch", environment={}).request, **flags)


def settled(options, **flags):
    return with_batch_terms(request_of(options, **flags), CLUSTER)


def size(request):
    return request.nodes, request.batch.tasks, request.gpus, request.cpus, request.memory and request.memory // GB


@needs(HEADERS)
@pytest.mark.parametrize(
    ("sample", "nodes_tasks_gpus_cpus_memory", "minutes"),
    [
        ("02", (2, 16, 16, 96, None), None),
        ("05", (1, 1, 2, 16, 64), 5),
        ("06", (1, 1, 4, 40, 192), 15),
        ("08", (1, 1, 1, None, None), None),
        ("09", (1, 1, 4, 40, None), 240),
        ("11", (4, 4, 4, 4, None), None),
        ("13", (4, 384, 32, 96, None), None),
        ("15", (1, 2, 2, 16, 64), 2),
        ("16", (4, 4, 32, 96, None), None),
        ("17", (1, 1, 8, 8, 1024), None),
        ("19", (3, 3, 24, 96, None), 24 * 60),
        ("21", (1, 1, 1, 1, 8), 5),
    ],
)
def test_real_headers_come_to_the_right_size(control, sample, nodes_tasks_gpus_cpus_memory, minutes):
    [path] = HEADERS.glob(f"{sample}_*")
    request = replace(translate(read_script(path), path.name, environment={}).request, project="vision")
    assert size(with_batch_terms(request, CLUSTER)) == nodes_tasks_gpus_cpus_memory
    assert request.time_limit == (minutes and minutes * 60)
    control.start(Setup(CLUSTER, emulated=True, config="/cluster.yaml"))
    control.controller.submit(request, ADA, None)
    assert control.executor.launched


@needs(HEADERS)
def test_a_template_that_was_never_filled_in_is_refused():
    with pytest.raises(InputError, match=r"line 3: --nodes: 'your_own_num_nodes' is not a whole number"):
        translate(read_script(HEADERS / "04_nvidia.txt"), "template", environment={})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-J no-gpus", (1, None, 0, 1, None)),
        ("-G16", (2, None, 16, None, None)),
        ("-n 20 --gpus-per-task=1", (3, 20, 21, None, None)),
        ("-G16 --gpus-per-node=4 --cpus-per-gpu=3 --mem-per-gpu=10G", (4, None, 16, 12, 40)),
        ("-N2 --gres=gpu:4 --ntasks-per-gpu=2", (2, 16, 8, None, None)),
        ("-n 10 -c 20", (3, 10, 0, 80, None)),
        ("-N4 -n1", (1, 1, 0, 1, None)),
        ("-w v[0-1] --exclusive", (2, None, 8, 40, None)),
    ],
)
def test_a_size_follows_from_what_the_script_gives(options, expected):
    assert size(settled(options)) == expected


def test_rotas_flags_override_the_script():
    options = "-N2 -n2 --gpus-per-node=8 -c 8 --mem=1G"
    assert size(settled(options, nodes=4)) == (4, 4, 32, 8, 1)
    assert size(settled(options, gpus=2, cpus=4, memory=2 * GB)) == (2, 2, 2, 4, 2)
    assert settled("--gres=gpu:a100 -C a100-80g", gpu_type="V100").gpu_type == "V100"


def test_names_are_found_as_a_site_wrote_them():
    request = settled("-A Pretrain --gres=gpu:h100:1")
    assert (request.project, request.gpu_type) == ("language/pretrain", "NVIDIA H100 80GB")
    assert settled("-C v100-16g|r1").exclude == ["h[0-3]"]


def test_segments_are_groups_in_a_rack():
    request = settled("-N8 --segment=4")
    assert (request.pack, request.group) == ("rack", 4)


def test_a_script_is_protected_for_its_time_and_given_its_warning_as_far_as_the_cluster_allows():
    terms = [settled(options) for options in ("-t 120 --signal=USR1@600", "-t 2-0 --signal=USR1@3600")]
    assert [(each.min_runtime, each.grace) for each in terms] == [(7200, 630), (8 * 3600, 900)]


@pytest.mark.parametrize(
    ("options", "words"),
    [("", "5m of SIGTERM"), ("--signal=B:USR1@55", "55s of SIGUSR1"), ("--signal=USR1@3600", "14m30s of SIGUSR1")],
)
def test_a_script_is_told_how_long_it_has_until_sigterm(control, options, words):
    control.start()
    control.controller.submit(request_of(f"-A a {options}"), ADA, None)
    assert f"checkpoint within {words}" in contract(Reports(control.controller).job(1))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-A visoin", "Did you mean 'vision'"),
        ("--gres=gpu:a100", "--gpu-type"),
        ("-C a100", "no node has 'a100'"),
        ("-w x1", "no node 'x1'"),
        ("-n1 -G16", "cannot fill"),
    ],
)
def test_what_the_cluster_lacks_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        settled(options)


def test_an_account_is_open_only_to_its_projects_members_however_it_is_written(control):
    office = Office(control)
    for account in ("b/p", "p", "P"):
        with pytest.raises(ForbiddenError, match="ada is not a member of the project b/p"):
            office.people.submission("ada", request_of(f"-A {account}"), office.shares())
    assert office.people.submission("ada", request_of("-A x"), office.shares())[0].project == "a/x"


def test_each_task_of_an_array_is_told_its_place(control):
    control.start()
    control.controller.submit(request_of("-A a -a 2-6:2 -t 10"), ADA, None)
    told = [launch.batch.variables for launch in control.executor.launched.values()]
    assert [each["SLURM_ARRAY_TASK_ID"] for each in told] == ["2", "4", "6"]
    names = ("JOB_ID", "TASK_COUNT", "TASK_MIN", "TASK_MAX", "TASK_STEP")
    assert [told[0][f"SLURM_ARRAY_{name}"] for name in names] == ["1", "3", "2", "6", "2"]
    assert all(control.store.job(job).spec.time_limit_each_attempt for job, _ in control.executor.launched)
