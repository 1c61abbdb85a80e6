import pytest

from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._model.retention import RetentionSettings
from rota._model.units import DAY
from rota._server.config.differences import differences


def cluster(**parts):
    return cluster_from_dict({"nodes": [{"names": "n0", "gpus": 8}], **parts})


def test_lifetimes_are_durations_or_forever():
    spec = cluster(retention={"jobs": "90d", "snapshots": "Forever"})
    assert spec.retention == RetentionSettings(jobs=90 * DAY, snapshots=float("inf"))
    assert cluster_from_dict(cluster_to_dict(spec)) == spec
    assert "retention" not in cluster_to_dict(cluster())
    changes = [each.text for each in differences(cluster(), spec)]
    assert changes[:2] == ["jobs goes from forever to 90d.", "snapshots goes from 7d to forever."]
    assert "deleted for good" in changes[2]


@pytest.mark.parametrize(
    ("retention", "complaint"),
    [
        ({"jobs": "3d"}, r"less than policy.lookback \(7d\)"),
        ({"jobs": "5s"}, "less than 1m"),
        ({"measures": "365d"}, r"less than retention.jobs \(forever\)"),
        ({"logs": "never"}, "write forever"),
        ({"logs": 0}, "write forever"),
        ({"events": 30}, r"has no unit\. For days, write 30d"),
        ({"log": "1d"}, "logs"),
    ],
)
def test_what_would_delete_too_much_or_is_unclear_is_refused(retention, complaint):
    with pytest.raises(InputError, match=complaint):
        cluster(retention=retention)
