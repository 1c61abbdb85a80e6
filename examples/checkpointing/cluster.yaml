# Pretend nodes on which to try these scripts: rota up --config cluster.yaml --emulate --detach
name: trial
topology: [rack]
nodes:
  - {names: "n[1-3]", gpus: 8, gpu_type: H100, labels: {rack: r1}}
budgets:
  research: {share: 1}
