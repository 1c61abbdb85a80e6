# One team owns half the cluster and uses it for two days in a fortnight. The others always have more work.
name: idle-monopoly
nodes: {names: "gpu-[01-08]", gpus: 8}
budgets: {pretrain: 50, robotics: 25, vision: 25}
simulation: {until: 21d, measure_from: 7d}
workload:
  - {project: pretrain, from: 12d, until: 14d, backlog: 1, gpus: 32, length: 2d, min_runtime: 8h}
  - {project: robotics, backlog: 10, gpus: 4, length: {median: 4h, p90: 10h}, min_runtime: 4h}
  - {project: vision, backlog: 20, gpus: 2, length: {median: 4h, p90: 10h}, min_runtime: 4h}
