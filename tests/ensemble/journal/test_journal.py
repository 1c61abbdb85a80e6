from contextlib import closing

import pytest

from rota import InputError
from rota._ensemble.identity import digest
from rota._ensemble.journal.file import JournalFile, JournalWriter
from rota._ensemble.journal.index import KeyIndex

BODIES = [b"first", b"second", b"third"]


@pytest.fixture
def path(tmp_path):
    append(tmp_path / "journal", *BODIES)
    return tmp_path / "journal"


def append(path, *bodies):
    with closing(JournalWriter(path)) as writer:
        list(writer.records())
        for body in bodies:
            writer.append(1, body)


def read(path):
    with closing(JournalFile(path)) as file:
        return [body for _, _, body in file.records()]


def test_a_journal_cut_at_any_byte_keeps_its_whole_records_and_takes_more(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        append(path, b"new")
        assert read(path) == [*(body for body in BODIES if body in whole[:length]), b"new"]


@pytest.mark.parametrize("tail", [bytes(5000), b"rubbish" * 9])
def test_rubbish_at_the_end_is_dropped(path, tail):
    path.write_bytes(path.read_bytes() + tail)
    append(path, b"new")
    assert read(path) == [*BODIES, b"new"]


def test_damage_to_any_byte_before_the_last_record_is_refused_and_left_alone(path):
    whole = path.read_bytes()
    for at in range(whole.index(b"\n") + 1, whole.index(b"second") + len(b"second")):
        damaged = whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged at byte"):
            append(path, b"new")
        assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("text", "message"), [("my thesis", "not an ensemble's journal"), ("rota ensemble journal, format 2\n", "format 2")]
)
def test_a_foreign_file_is_refused_and_left_alone(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        append(path, b"new")
    assert path.read_text() == text


def test_a_second_writer_is_refused_but_a_reader_is_not(path):
    with closing(JournalWriter(path)), closing(JournalFile(path)) as reader:
        assert reader.is_in_use()
        assert read(path) == BODIES
        with pytest.raises(InputError, match="Another run is using"):
            JournalWriter(path)


def test_the_index_finds_repeats_of_a_key_in_order_past_those_removed():
    keys = [digest(b"%d" % (number % 100)) for number in range(300)]
    index = KeyIndex(300)
    index.add(b"".join(keys), 0, leaving_out=(107,))
    index.remove(next(index.candidates(keys[8]))[0])
    assert [[number for _, number in index.candidates(keys[at])] for at in (7, 8)] == [[7, 207], [108, 208]]
