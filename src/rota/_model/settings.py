"""The `policy` part of a cluster file. docs/policy.md explains each setting."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from rota._model.units import DAY, HOUR, MINUTE

# The file reader learns from these marks how each setting is written and what range it has.
Duration = Annotated[float, "duration"]  # seconds, 0 or more; written with a unit
Period = Annotated[float, "period"]  # a duration above 0
Lifetime = Annotated[float, "lifetime"]  # a period, or NEVER; that is written as forever
Fraction = Annotated[float, "fraction"]  # 0 to 1; written as 0.05 or 5%
Ratio = Annotated[float, "ratio"]  # 0 or more; written as 1.25 or 125%
Count = Annotated[int, "count"]  # 0 or more
Factors = Annotated[Mapping[str, float], "factors"]  # by name; each is 1 or more


@dataclass(frozen=True, slots=True)
class PolicySettings:
    lookback: Period = 7 * DAY
    max_min_runtime: Period = 8 * HOUR
    default_min_runtime: Duration = HOUR
    default_grace: Duration = 5 * MINUTE
    max_grace: Duration = 15 * MINUTE
    preemption_margin: Ratio = 0.05
    payback: Ratio = 0.12
    resume_lag: Duration = 10 * HOUR
    long_wait: Duration = 30 * MINUTE
    long_wait_standing: Ratio = 1.0
    large_job: Fraction = 0.1
    express_gpus: Count = 8
    express_runtime: Duration = 15 * MINUTE
    express_user_gpus: Count = 16
    express_share: Fraction = 0.1
    express_budget_share: Fraction = 0.5
    express_victim_gpus: Count = 16
    express_headroom: Fraction = 0.04
    replacement_wait: Duration = 10 * MINUTE
    launch_failure_limit: Count = 3
    retry_backoff: Duration = 10.0  # before the first retry; it doubles for each one after
    max_retry_backoff: Duration = 15 * MINUTE
    protected_limit: Ratio = 1.0  # of a project's share; only the `priority` policy reads it
