# Prometheus alert rules for `vlmtrace metrics`. See docs/monitoring.md.
groups:
  - name: vlmtrace
    rules:
      # Start-up fills the GPU on purpose, so it is left out.
      - alert: GpuHeadroomLow
        expr: |
          vlmtrace_headroom_min_bytes < 0.25 * max_over_time(vlmtrace_headroom_bytes[1m])
          and vlmtrace_starting == 0
        labels:
          severity: warning
        annotations:
          summary: >-
            A pass left only {{ $value | humanize1024 }}B of GPU {{ $labels.gpu }} on {{ $labels.instance }}.
          description: >-
            It took over three quarters of the room, so a larger input may run out of memory.
            `vlmtrace top` names the largest that fits, and the setting that keeps larger ones out.

      # The floor is the least that was held, so passes do not count. It must have risen in two
      # half hours running, and fast enough to use up the headroom in a day. A KV cache may grow.
      - alert: GpuMemoryRising
        expr: |
          48 * (vlmtrace:floor_bytes - vlmtrace:floor_bytes offset 30m)
            > max_over_time(vlmtrace_headroom_bytes[10m])
          and vlmtrace:floor_bytes offset 30m > vlmtrace:floor_bytes offset 1h
          and max_over_time(vlmtrace_starting[70m]) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Memory keeps rising on GPU {{ $labels.gpu }} on {{ $labels.instance }}, by {{ $value | humanize1024 }}B a day.
          description: >-
            At this rate the GPU is full within a day. `vlmtrace top` names the code that holds it.

      - record: vlmtrace:floor_bytes
        expr: sum without (phase) (min_over_time(vlmtrace_memory_bytes{phase!="kv_cache"}[10m]))

      # A launch that fails as it starts is never scraped at 0, so increase() would miss it.
      - alert: GpuAllocationFailed
        expr: |
          increase(vlmtrace_allocation_failures_total[10m]) > 0
          or (vlmtrace_allocation_failures_total > 0
              unless vlmtrace_allocation_failures_total offset 10m)
        labels:
          severity: critical
        annotations:
          summary: An allocation failed on GPU {{ $labels.gpu }} on {{ $labels.instance }}.
          description: "`vlmtrace report` says why, and what to change."

      - alert: GpuTracingOff
        expr: vlmtrace_up == 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: No process is being traced on {{ $labels.instance }}.
          description: >-
            The server is down, it was started without the tracer, or the tracer stood aside and
            said why in the server's log.
