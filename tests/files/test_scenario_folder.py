import pytest

from rota._errors import InputError
from rota._files.scenario_folder import write_folder

FILES = {"cluster.yaml": "one", "jobs.csv": "two"}


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".")}


def test_a_second_run_replaces_its_own_files_and_keeps_unrelated_ones(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder(tmp_path, {"cluster.yaml": "old", "jobs.csv": "older", "faults.csv": "stale"})
    write_folder(tmp_path, FILES)
    assert contents(tmp_path) == FILES | {"notes.txt": "mine"}


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster.yml", "Jobs.CSV.gz", "faults.csv"])
def test_a_scenario_file_written_or_edited_by_someone_else_stops_it(tmp_path, name):
    write_folder(tmp_path, FILES)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} was not written by rota generate"):
        write_folder(tmp_path, {"cluster.yaml": "new", "jobs.csv": "newer"})
    assert contents(tmp_path) == FILES | {name: "mine"}


def test_a_file_is_not_taken_for_the_folder(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        write_folder(tmp_path / "out", FILES)
