"""`rota size`, run in this process."""

import json
import shlex

import pytest


@pytest.fixture
def size(run_here, monkeypatch, tmp_path):
    def size(words, status=0):
        monkeypatch.chdir(tmp_path)
        ended, out, err = run_here("size", *shlex.split(words))
        assert ended == status, err
        return err if status else json.loads(out) if "--json" in words else out

    return size
