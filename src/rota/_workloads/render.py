"""The text of a generated scenario's files."""

from collections.abc import Sequence

from rota._files.cluster_file import cluster_to_dict
from rota._files.scenario_text import cluster_text, table_files
from rota._model.scenario import Fault, TraceJob
from rota._workloads.model import Description


def scenario_files(description: Description, jobs: Sequence[TraceJob], faults: Sequence[Fault]) -> dict[str, str]:
    cluster = cluster_to_dict(description.cluster)
    policy = cluster.pop("policy")
    if description.policy_keys:
        cluster["policy"] = {key: policy[key] for key in description.policy_keys}
    return {"cluster.yaml": cluster_text(cluster, description.settings), **table_files(jobs, faults)}
