# For `promtool test rules`. Sizes are GiB, since the rules hold only ratios.
rule_files: [../../docs/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a large pass, but not an ordinary one, a start-up or a full and steady GPU
    interval: 1m
    input_series:
      - {series: 'vlmtrace_headroom_bytes{gpu="0"}', values: 70 4x9}
      - {series: 'vlmtrace_headroom_min_bytes{gpu="0"}', values: 0 0 3 2 3 0.5 3x4}
      - {series: 'vlmtrace_starting{gpu="0"}', values: 1 1 0x8}
      - {series: 'vlmtrace_headroom_bytes{gpu="1"}', values: 0.2x10}
      - {series: 'vlmtrace_headroom_min_bytes{gpu="1"}', values: 0.15x10}
      - {series: 'vlmtrace_starting{gpu="1"}', values: 0x10}
    promql_expr_test:
      - expr: count_over_time(ALERTS[1d])
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GpuHeadroomLow", alertstate="firing", gpu="0", severity="warning"}', value: 1}

  - name: a leak, but not a KV cache that grows, a single step or a slow creep
    interval: 1m
    input_series:
      - {series: 'vlmtrace_memory_bytes{gpu="0", phase="llm_activations"}', values: 1+0.01x120}
      - {series: 'vlmtrace_memory_bytes{gpu="1", phase="kv_cache"}', values: 1+0.01x120}
      - {series: 'vlmtrace_memory_bytes{gpu="2", phase="llm_weights"}', values: 10x80 12x39}
      - {series: 'vlmtrace_memory_bytes{gpu="3", phase="unknown"}', values: 1+0.0001x120}
      - {series: 'vlmtrace_headroom_bytes{gpu="0"}', values: 4-0.01x120}
      - {series: 'vlmtrace_headroom_bytes{gpu="1"}', values: 4-0.01x120}
      - {series: 'vlmtrace_headroom_bytes{gpu="2"}', values: 4x80 2x39}
      - {series: 'vlmtrace_headroom_bytes{gpu="3"}', values: 4-0.0001x120}
      - {series: 'vlmtrace_starting{gpu="0"}', values: 0x120}
      - {series: 'vlmtrace_starting{gpu="1"}', values: 0x120}
      - {series: 'vlmtrace_starting{gpu="2"}', values: 0x120}
      - {series: 'vlmtrace_starting{gpu="3"}', values: 0x120}
    promql_expr_test:
      - expr: group by (alertname, gpu) (count_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="GpuMemoryRising", gpu="0"}', value: 1}

  - name: a failure while serving, or before the first scrape, for ten minutes
    interval: 1m
    input_series:
      - {series: 'vlmtrace_allocation_failures_total{gpu="0"}', values: 0x19 1x20}
      - {series: 'vlmtrace_allocation_failures_total{gpu="1"}', values: _x20 1x20}
      - {series: 'vlmtrace_allocation_failures_total{gpu="2"}', values: 0x40}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS[1d]))
        eval_time: 19m
        exp_samples: []
      - expr: group by (alertname, gpu) (ALERTS)
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="GpuAllocationFailed", gpu="0"}', value: 1}
          - {labels: '{alertname="GpuAllocationFailed", gpu="1"}', value: 1}
      - expr: ALERTS
        eval_time: 35m
        exp_samples: []

  - name: tracing that is off, but not a restart
    interval: 1m
    input_series:
      - {series: 'vlmtrace_up{instance="off"}', values: 1 0x9}
      - {series: 'vlmtrace_up{instance="restarted"}', values: 1 0 0 0 1x6}
    promql_expr_test:
      - expr: group by (alertname, instance) (count_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GpuTracingOff", instance="off"}', value: 1}
