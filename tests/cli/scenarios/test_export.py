import pytest


@pytest.mark.parametrize("flags", [(), ("--now",)])
def test_an_export_can_be_simulated_and_holds_no_command_or_variable(lab, tmp_path, flags):
    lab.submit("bash", "-c", "sleep 60 # hunter2", name="hunter2", gpus=8, env={"KEY": "hunter2"})
    lab.submit("true", project="language/evals", gpus=4)
    assert "unfinished job" in lab("export", *flags, tmp_path / "scenario").stderr
    assert not any("hunter2" in file.read_text() for file in (tmp_path / "scenario").iterdir())
    summary = lab.json("simulate", tmp_path / "scenario", "--out", tmp_path / "out", "--no-report")
    assert summary["gpus"] == 8


def test_an_export_replaces_only_its_own_untouched_files(lab, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        lab("export", tmp_path)
    (tmp_path / "jobs.csv").write_text("edited")
    assert "jobs.csv was not written by rota export" in lab.refused("export", tmp_path)
    assert [(tmp_path / name).read_text() for name in ("notes.txt", "jobs.csv")] == ["mine", "edited"]
