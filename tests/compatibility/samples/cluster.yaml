# Every part of a cluster file, so that the record of the public surface sees the keys of each.
version: 1
name: sample
topology: [pod, rack]
nodes:
  - names: gpu-[1-2]
    gpus: 8
    gpu_type: H100
    cpus: 96
    memory: 2T
    labels: {pod: p1, rack: r1}
    islands: [0-3, 4-7]
  - names: sliced
    gpus: 2
    gpu_type: X2
    mig: [1]
    geometry:
      name: X2
      placements: [[1, 0, 1], [1, 1, 1], [2, 0, 2]]
      memory_gb: {1: 10, 2: 20}
      create_s: {1: 0.1, 2: 0.2}
      destroy_s: {1: 0.1, 2: 0.2}
budgets:
  language:
    share: 60
    children:
      pretrain: {share: 70, users: {researcher: {share: 2}}}
      evals: 30
  vision: 40
gpu_weights: {X2: 0.25}
policy: {lookback: 3d, max_min_runtime: 6h}
health:
  check_every: 5m
  checks: {disk: df /data}
  repair: [/etc/rota/repair, --reboot]
  notify: /etc/rota/page
jobs: {scratch: /scratch, before: /etc/rota/before, after_timeout: 1m}
containers: {runtime: podman, options: [--pull=never], mounts: ["/data:/data:ro"]}
faults: {lease: 30m, fence: /etc/rota/fence}
notices:
  email: {host: mail.example.org, sender: rota@example.org, domain: example.org}
  chat: {url_file: /etc/rota/webhook}
monitoring: {idle_below: 10%, unprotect_after: 1h}
limits: {unfinished_jobs: 1000}
retention: {jobs: 365d, logs: 30d}
simulation: {until: 2d}
