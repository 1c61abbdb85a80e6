import logging

from rota._server.process.logs import RotatingStderr


def log_lines(stream, file):
    handler = RotatingStderr(stream, file, largest=20)
    for number in range(8):
        handler.emit(logging.makeLogRecord({"msg": f"line {number}"}))


def test_the_log_keeps_to_two_small_files_and_tracebacks_follow_it(tmp_path):
    with (log := tmp_path / "server.log").open("a") as stream:
        log_lines(stream, log)
        stream.write("Traceback\n")
    texts = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert texts == {"server.log.1": "line 3\nline 4\nline 5\n", "server.log": "line 6\nline 7\nTraceback\n"}
    assert log.stat().st_mode & 0o777 == 0o600


def test_a_stream_that_leads_elsewhere_is_left_alone(tmp_path):
    (log := tmp_path / "server.log").touch()
    with (other := tmp_path / "other").open("a") as stream:
        log_lines(stream, log)
    assert (len(other.read_text().splitlines()), len(list(tmp_path.iterdir()))) == (8, 2)
