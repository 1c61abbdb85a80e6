"""Conditions on the state of a job."""

from rota._model.jobs import JobState
from rota._store.schema import jobs

IS_UNFINISHED = jobs.c.state.in_([state for state in JobState if not state.final])
IS_FINISHED = jobs.c.state.in_([state for state in JobState if state.final])
IS_LIVE = jobs.c.state.in_([JobState.RUNNING, JobState.STOPPING])  # it has an attempt with processes
