# Alerting rules for Prometheus; name this file under rule_files. Have each host export the metrics every minute,
# as root, for node_exporter's textfile collector:
#
#   cd /var/lib/prometheus/node-exporter && cordon status --prometheus >cordon.new && mv cordon.new cordon.prom
groups:
  - name: cordon
    rules:
      - alert: CordonNotEnforcing
        expr: cordon_enforcing == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "cordon's hooks are missing from the kernel of {{ $labels.instance }}"
      - alert: CordonDaemonDown
        expr: cordon_daemon_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "cordon's daemon on {{ $labels.instance }} does not answer"
      - alert: CordonProblem
        expr: cordon_problems{kind!="daemon"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has a problem of the kind {{ $labels.kind }}; see `cordon status`"
      - alert: CordonLosingEvents
        expr: increase(cordon_events_lost_total[15m]) > 0 or increase(cordon_events_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The audit log of {{ $labels.instance }} has gaps; see `cordon log --summary --since 15m`"
      - alert: CordonProxyRestarting
        expr: increase(cordon_proxy_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The proxy of {{ $labels.sandbox }} on {{ $labels.instance }} keeps dying"
      - alert: CordonMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?cordon.prom"} > 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has stopped exporting cordon's metrics"
