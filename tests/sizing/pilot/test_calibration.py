import json
from pathlib import Path

import pytest

from rota._errors import InputError
from rota._sizing.pilot.calibration import read_calibration
from tests.support.pilots import nccl_output, pilot, size, topo_output

EXAMPLE = Path(__file__).parents[3] / "examples" / "sizing" / "pilot"
JOB = "--model llama3-8b --seq 8192 --global-batch 64 --sharding zero3 --recompute full --micro-batch 1"
PLAIN = "--tp 1 --pp 1 --cp 1"


def predicted(flags):
    return json.loads(size("predict", *f"{JOB} {PLAIN} {flags} --json".split()))


def test_the_example_calibrates_predict_to_its_own_steps(tmp_path):
    saved = tmp_path / "pilot.yaml"
    shown = size("pilot", *sorted(EXAMPLE.iterdir()), *JOB.split(), "--out", saved)
    assert "passes" in shown
    assert "Warning" not in shown
    gpus, seconds = (EXAMPLE / "steps.csv").read_text().split()[-1].split(",")
    assert predicted(f"--gpus {gpus} --pilot {saved}")["step_s"] == pytest.approx(float(seconds), rel=0.05)


def test_a_pilot_gives_metax_its_bus(tmp_path):
    saved = tmp_path / "pilot.yaml"
    runs = nccl_output(4, 1, 120, gpu="MetaX C550") + nccl_output(8, 1, 25, gpu="MetaX C550")
    pilot(tmp_path, runs, topo_output(8, "MX", island=4), flags=f"--out {saved}")
    with pytest.raises(InputError, match="does not guess"):
        predicted("--gpus 4 --gpu C550")
    rates = [predicted(f"--gpus {gpus} --pilot {saved}")["traffic"][0]["gb_s"] for gpus in (4, 8)]
    assert rates == pytest.approx([120, 25], rel=0.01)


def test_the_cards_figures_that_a_pilot_was_given_need_not_be_given_again(tmp_path):
    saved = tmp_path / "pilot.yaml"
    pilot(
        tmp_path, nccl_output(4, 1, 120, gpu="MetaX C500"), flags=f"--flops 240TFLOP/s --gpus-per-node 4 --out {saved}"
    )
    peaks = [
        predicted(f"--gpus 4 --pilot {saved} {flags}")["hardware"]["card"]["tflops"]
        for flags in ("", "--flops 280TFLOP/s")
    ]
    assert peaks == [240, 280]


def test_half_the_cards_in_a_node_get_half_of_the_measured_network(tmp_path):
    saved = tmp_path / "pilot.yaml"
    pilot(tmp_path, nccl_output(32, 4, 300), flags=f"--out {saved}")
    network = predicted(f"--gpus 32 --gpus-per-node 4 --pilot {saved}")["hardware"]["network"]
    assert network["measured_gb_s"] == pytest.approx(150, rel=0.01)


def test_tests_that_ran_on_another_card_are_pointed_out(tmp_path):
    report = pilot(tmp_path, nccl_output(8, 1, 300), flags="--gpu A100")
    assert "nccl-tests ran on H100-SXM, but --gpu is A100-SXM-80GB." in report["notes"]


@pytest.mark.filterwarnings("ignore::rota._errors.InputWarning")
def test_a_table_of_steps_may_have_other_columns_but_not_misspelled_ones(tmp_path):
    report = pilot(tmp_path, "date,gpus,step_s,Loss (mean)\nMon,8,9.1,2.5\nTue,16,5,\n")
    assert [step["step_s"] for step in report["steps"]] == [9.1, 5]
    with pytest.raises(InputError, match="Did you mean 'global_batch'"):
        pilot(tmp_path, "gpus,step_s,globl_batch\n8,9.1,64\n16,5,128\n")


def test_a_step_faster_than_the_cards_peak_is_warned_of(tmp_path):
    causes = str(pilot(tmp_path, flags=f"{JOB} --gpu H100 --step 8=1s")["warnings"])
    assert "H100-SXM has at most 989" in causes


def test_saving_replaces_a_calibration_but_no_other_file(tmp_path):
    saved = tmp_path / "pilot.yaml"
    for gb_s in (300, 400):
        pilot(tmp_path, nccl_output(8, 1, gb_s), flags=f"--out {saved}")
    assert read_calibration(saved).bus_gb_s == pytest.approx(400, rel=0.01)
    text = nccl_output(8, 1, 400)
    with pytest.raises(InputError, match="is not a calibration"):
        pilot(tmp_path, text, flags=f"--out {tmp_path / 'file0'}")
    assert (tmp_path / "file0").read_text() == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnew: 1", "has version 2, but this Rota reads 1"),
        ("version: 1\nbus_gbs: 1", "Did you mean 'bus_gb_s'"),
        ("version: 1\nbus_gb_s: 0", "line 2: bus_gb_s"),
        ("just text", "not a calibration"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, text, message):
    (tmp_path / "pilot.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_calibration(tmp_path / "pilot.yaml")
