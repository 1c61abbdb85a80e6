# The trainer needs one NVLink domain, and keeps a spare tray there. Rollouts only fetch weights, from anywhere.
name: rl
folder: .
min_runtime: 4h
roles:
  trainer:
    command: python3 exchange.py listen rollout
    gpus: 16
    pack: rack
    spares: 1
  rollout:
    command: python3 exchange.py call trainer
    nodes: 3  # with one GPU each
    env: {SUBJECT: the latest weights}
