# Unit tests of alerts.yml.
rule_files: [alerts.yml]
evaluation_interval: 15s
tests:
  - name: a healthy sale raises nothing
    interval: 15s
    input_series:
      - {series: 'up{job="stocklock", instance="a"}', values: 1x20}
      - {series: 'stocklock_postgres_up{instance="a"}', values: 1x20}
      - {series: 'stocklock_lock_up{instance="a"}', values: 1x20}
      - {series: 'stocklock_commands_total{result="ok"}', values: 0+1000x20}
      - {series: 'stocklock_commands_total{result="overloaded"}', values: 0+1x20}
      - {series: 'stocklock_command_duration_seconds_bucket{le="0.256"}', values: 0+1000x20}
      - {series: 'stocklock_command_duration_seconds_bucket{le="+Inf"}', values: 0+1000x20}
      - {series: stocklock_expiry_lag_seconds, values: 1x20}
      - {series: stocklock_lock_leases_lost_total, values: 2x20}
      - {series: 'stocklock_sink_lag_seconds{sink="redis"}', values: 1x20}
      - {series: 'stocklock_sink_parked{sink="redis"}', values: 0x20}
      - {series: 'stocklock_command_queue_failing{queue="redis"}', values: 0 1 1 0x17}
      - {series: 'stocklock_command_queue_dead_letters_total{queue="redis"}', values: 2x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 4m, exp_samples: []}

  - name: every instance is down
    interval: 15s
    input_series:
      - {series: 'up{job="stocklock", instance="a"}', values: 1 0x20}
      - {series: 'up{job="stocklock", instance="b"}', values: 1x7 0x12}
    alert_rule_test:
      - {alertname: StocklockDown, eval_time: 1m, exp_alerts: []}
      - alertname: StocklockDown
        eval_time: 3m
        exp_alerts: &down
          - {exp_labels: {severity: page}, exp_annotations: {summary: No instance answers}}
      - alertname: StocklockInstanceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warn, job: stocklock, instance: a}
            exp_annotations: {summary: a does not answer}

  - name: no instance is found
    interval: 15s
    alert_rule_test:
      - {alertname: StocklockDown, eval_time: 1m, exp_alerts: *down}

  - name: each other fault raises its alert
    interval: 15s
    input_series:
      - {series: 'up{job="stocklock", instance="a"}', values: 1x20}
      - {series: 'stocklock_postgres_up{instance="a"}', values: 0x20}
      - {series: 'stocklock_lock_up{instance="a"}', values: 0x20}
      - {series: 'stocklock_commands_total{result="ok"}', values: 0+1000x20}
      - {series: 'stocklock_commands_total{result="unavailable"}', values: 0+20x20}
      - {series: 'stocklock_command_duration_seconds_bucket{le="0.512"}', values: 0+900x20}
      - {series: 'stocklock_command_duration_seconds_bucket{le="+Inf"}', values: 0+1000x20}
      - {series: stocklock_expiry_lag_seconds, values: 11x20}
      - {series: stocklock_lock_leases_lost_total, values: 0+1x20}
      - {series: 'stocklock_sink_lag_seconds{sink="redis"}', values: 61x20}
      - {series: 'stocklock_sink_parked{sink="redis"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="StocklockPostgresDown"}', value: 1}
          - {labels: '{alertname="StocklockTurningBuyersAway"}', value: 1}
          - {labels: '{alertname="StocklockSlow"}', value: 1}
          - {labels: '{alertname="StocklockHoldsLinger"}', value: 1}
          - {labels: '{alertname="StocklockLockDown"}', value: 1}
          - {labels: '{alertname="StocklockLeasesLost"}', value: 1}
          - {labels: '{alertname="StocklockEventsLag"}', value: 1}
          - {labels: '{alertname="StocklockSinkNeedsReplay"}', value: 1}

  - name: a queue fails, and one of its commands becomes a dead letter
    interval: 15s
    input_series:
      - {series: 'stocklock_command_queue_failing{instance="a", queue="redis"}', values: 1x40}
      - {series: 'stocklock_command_queue_dead_letters_total{instance="a", queue="redis"}', values: 0 0 1x38}
    alert_rule_test:
      - {alertname: StocklockQueueFailing, eval_time: 45s, exp_alerts: []}
      - alertname: StocklockQueueFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, queue: redis}
            exp_annotations: {summary: a cannot take orders from the redis queue}
      - alertname: StocklockDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warn, queue: redis}
            exp_annotations: {summary: Commands from the redis queue became dead letters}
      - {alertname: StocklockDeadLetters, eval_time: 8m, exp_alerts: []}
