# One team keeps GPUs for days, in case it needs them, because getting them back is so hard.
name: squatting
nodes: {names: "gpu-[01-08]", gpus: 8}
budgets: {agents: 25, language: 40, vision: 35}
simulation: {until: 21d, measure_from: 7d}
workload:
  - {project: agents, users: 6, backlog: 6, gpus: 8, length: {min: 3d, max: 6d}, min_runtime: 8h}
  - {project: language, users: 4, demand: 90%, gpus: [2, 4, 8], length: {median: 2h, p90: 6h}}
  - {project: vision, users: 4, demand: 90%, gpus: [1, 2, 4], length: {median: 2h, p90: 6h}}
