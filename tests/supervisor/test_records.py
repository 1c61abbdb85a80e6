import pytest

from rota._supervisor.records import End, RunFolder


def test_a_record_with_fields_from_another_version_is_still_read(tmp_path):
    (tmp_path / "end.json").write_text('{"format": 1, "at": 2.0, "exited_at": 1.0, "status": 3, "new": 0}')
    assert RunFolder(tmp_path).read_end() == End(at=2.0, exited_at=1.0, status=3)


@pytest.mark.parametrize(
    "content", ["", "  ", "[]", '{"format": 1}', '{"format": 2, "at": 2, "exited_at": 1, "status": 0}']
)
def test_a_damaged_or_unknown_record_is_not_believed(tmp_path, content):
    (tmp_path / "end.json").write_text(content)
    assert RunFolder(tmp_path).read_end() is None
