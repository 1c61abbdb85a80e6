# Long training runs fill the cluster. By day, people want a GPU or two for a few minutes.
name: debug-jobs
nodes: {names: "gpu-[01-16]", gpus: 8}
budgets: {language: 1, vision: 1}
simulation: {until: 14d, measure_from: 4d}
workload:
  - &training {project: language, users: 4, backlog: 12, gpus: 8, length: {median: 12h, p90: 2d}, min_runtime: 4h}
  - {<<: *training, project: vision}
  - &debugging
    project: language
    users: 8
    jobs_per_day: 25
    hours: 9-18
    weekends: false
    gpus: {1: 70, 2: 20, 8: 10}
    length: {median: 3m, p90: 10m, max: 15m}
    min_runtime: 15m
    resumable: false
  - {<<: *debugging, project: vision}
