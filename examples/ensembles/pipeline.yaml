# rota ensemble run pipeline.yaml
time_limit: 5m
order: longest
groups:
  prepare:
    command: mkdir -p estimates
  rough:
    after: prepare
    command: python3 estimate_pi.py {points} {seed} > estimates/{points}-{seed}.txt
    grid: {points: [1000, 10000], seed: 1..3}
    estimate: 0.1s
    retries: 1
  named:
    after: prepare
    command: python3 estimate_pi.py {points} {seed} > estimates/{name}.txt
    rows: samples.csv
    estimate: 1s
  average:
    after: [rough, named]
    command: cat estimates/*.txt | awk '{sum += $1} END {print sum / NR}'
