import codecs
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._api.request import check_request
from rota._errors import InputError
from rota._executors.steps import patterns, srun_options
from rota._executors.steps.arguments import hosts, seconds
from rota._files.host_ranges import compress_hosts
from rota._slurm.options import HEEDED, WHY_IGNORED, WHY_REFUSED, parse_command_line
from rota._slurm.script import is_script, read_script
from rota._slurm.translation import translate

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
GB = 1 << 30


def read(*lines, overrides="", **environment):
    text = "\n".join(["#!/bin/bash", *(f"#SBATCH {line}" for line in lines), "srun train\n"])
    return translate(text, "job.sbatch", (), parse_command_line(overrides.split())[0], environment)


def test_a_header_becomes_a_request():
    translation = read(
        "-J 'my run' -A vision   # two on a line",
        "--time 1-12 --array=0-9%2 -d afterok:3 --no-requeue --signal=B:10@300 --nice=5",
        "-D /data -x n[1-2] --export=NONE -H",
        "-N2-4 --ntasks-per-n=8 -c 4 --mem=64GB -o %x.out --open-mode=append",
    )
    request, batch = translation.request, translation.request.batch
    assert (request.name, request.project, request.time_limit) == ("my run", "vision", 36 * 3600)
    assert (request.array, request.dependency, request.resumable, request.priority) == ("0-9%2", "afterok:3", False, -5)
    assert (request.folder, request.exclude, request.hold, translation.clean_env) == ("/data", ["n[1-2]"], True, True)
    assert (request.signal, batch.warning, batch.warn_shell) == ("SIGUSR1", 300, True)
    assert (batch.nodes, batch.tasks_per_node, batch.cpus_per_task, batch.memory) == (2, 8, 4, 64 * GB)
    assert (batch.output, batch.append, translation.warnings) == ("%x.out", True, ())


@pytest.mark.parametrize(
    ("written", "field", "number", "kind"),
    [
        ("--gres=gpu", "gpus_per_node", 1, None),
        ("--gres=gpu:4", "gpus_per_node", 4, None),
        ("--gres=gpu:a100", "gpus_per_node", 1, "a100"),
        ("--gres gpu:2080ti:2", "gpus_per_node", 2, "2080ti"),
        ("--gres=gpu:0", "gpus_per_node", None, None),
        ("-G8", "gpus", 8, None),
        ("--gpus=h100:16", "gpus", 16, "h100"),
        ("--gpus-per-node=a100:4", "gpus_per_node", 4, "a100"),
        ("--gpus-per-task 2", "gpus_per_task", 2, None),
        ("--tres-per-task=cpu=4,gres/gpu:a100=2", "gpus_per_task", 2, "a100"),
    ],
)
def test_gpus_are_read_in_every_spelling(written, field, number, kind):
    batch = read(written).request.batch
    assert (getattr(batch, field), batch.gpu_type) == (number, kind)


def test_a_mig_profile_asks_for_slices():
    assert read("--gres=gpu:3g.40gb:1").request.slices == 3


def test_times_are_slurms():
    meant = {"15": 900, "20:00": 1200, "1:02:03": 3723, "1-12": 129600, "2-0:30": 174600, "0": None, "UNLIMITED": None}
    assert {text: seconds(text) for text in meant} == meant


def test_the_command_line_wins_over_variables_and_those_over_the_script():
    lines = ("--time=1", "--time=2", "--mem=1G", "--gres=nvme:1")
    request = read(*lines, overrides="--gres=gpu:1 --mem-per-cpu=2G", SBATCH_TIMELIMIT="3", SBATCH_GRES="x").request
    assert (request.time_limit, request.batch.memory, request.batch.memory_per_cpu) == (180, None, 2 * GB)


def test_export_names_variables():
    translation = read("""--export=ALL,A=1,B,UNSET,C='"x,y"'""", B="2")
    assert (translation.request.env, translation.clean_env) == ({"A": "1", "B": "2", "C": "x,y"}, False)


def test_lines_that_slurm_skips_are_skipped_and_the_doubtful_ones_named():
    text = "#!/bin/sh\n##SBATCH -N2\n# SBATCH -N3\n  #SBATCH -N4\n\n#SBATCH -p gpu\necho\n#SBATCH -N5\n"
    translation = translate(text, "a.sh", environment={})
    assert translation.request.batch.nodes is None
    assert sorted(re.match(r"a.sh, line (\d)", warning)[1] for warning in translation.warnings) == ["4", "6", "8"]


def test_every_mistake_is_given_with_its_line():
    with pytest.raises(InputError) as refusal:
        read(
            "--nodez=2", "--begin=now+1hour", "--mem=1.5G", "-J my run", "hetjob", "-o 'x", "--gpus-per=1", "-d soon:3"
        )
    by_line = dict(re.findall(r"job.sbatch, line (\d): (.*)", str(refusal.value)))
    words = ["Did you mean --nodes?", "--hold", "not a size", "'run'", "roles", "quote", "any of", "kind of dependency"]
    for line, expected in enumerate(words, start=2):
        assert expected in by_line[str(line)]


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.encode("utf-8-sig"), lambda t: t.encode("utf-16")])
def test_a_script_from_windows_is_the_same_script(tmp_path, encode):
    text = "#!/bin/bash\n#SBATCH -J café\necho hi\n"
    (path := tmp_path / "train.sh").write_bytes(encode(text.replace("\n", "\r\n")))
    assert is_script(str(path))
    assert read_script(path) == text


def test_other_programs_are_not_taken_for_scripts(tmp_path):
    (tmp_path / "plain.sh").write_text("#!/bin/sh\ncat <<END\n#SBATCH -N2\nEND\n")
    (tmp_path / "binary").write_bytes(codecs.BOM_UTF16 + b"\0\xd8\0\0")
    assert not any(is_script(str(tmp_path / name)) for name in ("plain.sh", "binary", "missing", ".", "x" * 5000))


def test_patterns_are_filled_in():
    script = {"SLURM_JOB_ID": "13", "SLURM_ARRAY_JOB_ID": "10", "SLURM_ARRAY_TASK_ID": "2", "SLURM_JOB_NAME": "%j"}
    assert patterns.expand("%x_%A_%3a_%j_%J_%s_%%_%q", script) == "%j_10_002_13_13_batch_%_%q"
    assert patterns.expand("%J_%s_%2t", script | {"SLURM_STEP_ID": "0", "SLURM_PROCID": "7"}) == "13.0_0_07"
    assert patterns.expand("a\\%j", script) == "a%j"


@seeded
@given(
    st.sampled_from(sorted({*HEEDED, *WHY_IGNORED, *WHY_REFUSED})),
    st.text("0123456789:-,@%=[]&|gpuGB ²\0'", max_size=9),
)
def test_any_value_gives_a_sound_request_or_a_message(option, value):
    try:
        check_request(read(f"--{option}={shlex.quote(value)}").request)
    except InputError as error:
        assert str(error)


@seeded
@given(
    st.dictionaries(st.sampled_from(["N,nodes", "c,cpus-per-task", "G,gpus", "t,time"]), st.integers(1, 999)),
    st.lists(st.sampled_from(["-{0}{2}", "-{0} {2}", "--{1}={2}", "--{1}\t'{2}'"]), min_size=4, max_size=4),
    st.booleans(),
)
def test_how_options_are_spelled_makes_no_difference(numbers, forms, on_one_line):
    lines = [form.format(*names.split(","), n) for (names, n), form in zip(numbers.items(), forms, strict=False)]
    request = read(*([" ".join(lines) + " # note"] if on_one_line else lines)).request
    found = [request.batch.nodes, request.batch.cpus_per_task, request.batch.gpus, (request.time_limit or 0) / 60]
    assert [n or 0 for n in found] == [numbers.get(k, 0) for k in ("N,nodes", "c,cpus-per-task", "G,gpus", "t,time")]


@seeded
@given(st.lists(st.tuples(st.sampled_from(["n", "gpu-0", "r1n"]), st.integers(0, 12)), max_size=12))
def test_a_job_reads_host_ranges_as_rota_writes_them(parts):
    names = [f"{stem}{number}" for stem, number in sorted(parts)]
    assert hosts(",".join(compress_hosts(names))) == names


def test_the_docs_class_every_option_as_the_code_does():
    page = (Path(__file__).parents[2] / "docs/reference/sbatch.md").read_text()
    listed = {}
    for section in page.partition("\n## Stand-ins")[0].split("\n### ")[1:]:
        title, _, body = section.partition("\n## ")[0].partition("\n")
        listed[title] = {
            name for row in re.findall(r"^\|(.*?)\|", body, re.M) for name in re.findall(r"`--([\w-]+)", row)
        }
    assert listed == {
        "Heeded": HEEDED,
        "Ignored, with a warning": WHY_IGNORED.keys(),
        "Refused": WHY_REFUSED.keys(),
        "Heeded by srun": srun_options.HEEDED,
        "Ignored by srun": srun_options.IGNORED,
        "Refused by srun": srun_options.INSTEAD.keys(),
    }
