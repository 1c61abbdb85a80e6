# Example alerts. The thresholds are starting points.
groups:
  - name: rota
    rules:
      - alert: RotaDown
        expr: absent(rota_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Rota server answers. Jobs keep running until their nodes' leases end, and none starts.

      - alert: RotaNodeNeedsAPerson
        expr: rota_nodes_needing_person > 0
        labels: {severity: warning}
        annotations:
          summary: "Rota has given up repairing {{ $value }} node(s). `rota node` says why."

      - alert: RotaNodesSilent
        expr: rota_nodes{state="silent"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s) do not answer."

      - alert: RotaManyGpusOut
        expr: sum by (job) (rota_gpus{state="out"}) / sum by (job) (rota_gpus) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the GPUs are out of service."

      - alert: RotaLeftPaused
        expr: rota_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Starts have been paused for an hour.

      - alert: RotaManyGpusIdle
        expr: sum by (job) (rota_unused_gpus) / sum by (job) (rota_measured_gpus) > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the measured GPUs are held and not used. `rota queue` marks the jobs."

      - alert: RotaStepsSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(rota_step_seconds_bucket[15m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the scheduler's steps take over a second. Look at the database and its disk.

      - alert: RotaRequestsFailing
        expr: sum by (job) (rate(rota_requests_total{status=~"5.."}[10m])) / sum by (job) (rate(rota_requests_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail in the server. Its log has the causes."

      - alert: RotaNoticesStuck
        expr: min_over_time(rota_notices_waiting[1h]) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The notices have not all gone out for an hour. `rota notify status` says why.
