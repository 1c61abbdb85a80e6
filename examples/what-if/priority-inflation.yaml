# Four teams with equal shares and plenty of work. Two of them learn to raise their priorities.
name: priority-inflation
nodes: {names: "gpu-[01-08]", gpus: 8}
budgets: {agents: 1, language: 1, robotics: 1, vision: 1}
policy: {protected_limit: 50%}  # priorities decide who gets the other half
simulation: {until: 21d, measure_from: 7d}
workload:
  - &steady {project: robotics, backlog: 8, gpus: 4, length: {median: 4h, p90: 10h}, priority: 2}
  - {<<: *steady, project: vision}
  - {<<: *steady, project: agents, priority_rises_to: 9}
  - {<<: *steady, project: language, priority_rises_to: 9}
