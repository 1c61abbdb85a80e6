name: rl
project: language/pretrain
min_runtime: 4h
time_limit: 2d
priority: 3
retries: 2
signal: USR1
grace: 90s
env: {SEED: 1e5}
labels: {sweep: first}
secrets: [HF_TOKEN]
notify: [end, fail]
exclude: [gpu-2]
after: [7]
roles:
  trainer: {command: python train.py, gpus: 16, pack: rack, spares: 1}
  rollout: {command: [python, rollout.py], nodes: 3, memory: 64G}
