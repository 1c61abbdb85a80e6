import pytest

from rota._errors import InputError
from rota._files.sections.job_settings import job_settings_to_dict, read_job_settings
from rota._files.yaml_reader import from_data, parse_yaml
from rota._model.job_settings import JobSettings


def read(text):
    return read_job_settings(parse_yaml(f"jobs: {text}", "cluster.yaml")["jobs"])


def test_settings_survive_being_stored_and_never_show_their_scripts():
    settings = read("{scratch: /nvme, near_cores: no, before: mount-it secret, after: [wipe, -f], after_timeout: 90s}")
    assert settings == JobSettings("/nvme", False, ("bash", "-ec", "mount-it secret"), ("wipe", "-f"), 300, 90)
    assert read_job_settings(from_data(job_settings_to_dict(settings), "stored")) == settings
    assert "secret" not in repr(settings)
    assert job_settings_to_dict(read("")) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{scratch: nvme}", "jobs.scratch: 'nvme' is not an absolute path"),
        ("{before_timeout: 0s}", "jobs.before_timeout: '0s' is too short"),
        ("{after: ['']}", "jobs.after: there is nothing to run"),
        ("{befor: x}", "unknown key 'befor'.*before"),
    ],
)
def test_a_bad_setting_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
