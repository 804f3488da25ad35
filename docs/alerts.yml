# Sample Prometheus rules. The thresholds suit an on-sale; loosen them for quiet days.
# They expect a scrape job named `stocklock`. To test them: promtool test rules alerts.test.yml
groups:
  - name: stocklock
    rules:
      - alert: StocklockDown
        # Also fires when service discovery finds no instance at all.
        expr: absent(up{job="stocklock"} == 1)
        for: 15s
        labels: {severity: page}
        annotations: {summary: "No instance answers"}
      - alert: StocklockInstanceDown
        expr: up{job="stocklock"} == 0
        for: 2m
        labels: {severity: warn}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      - alert: StocklockPostgresDown
        expr: stocklock_postgres_up == 0
        for: 15s
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot write to Postgres, so it cannot sell"}
      - alert: StocklockTurningBuyersAway
        expr: >
          sum(rate(stocklock_commands_total{result=~"overloaded|unavailable|outcome_unknown"}[1m]))
          > 0.01 * sum(rate(stocklock_commands_total[1m]))
        for: 1m
        labels: {severity: page}
        annotations: {summary: "More than 1% of writes get a 503"}
      - alert: StocklockSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(stocklock_command_duration_seconds_bucket[1m]))) > 0.5
        for: 2m
        labels: {severity: warn}
        annotations: {summary: "The slowest 1% of writes take over half a second"}
      - alert: StocklockHoldsLinger
        expr: max(stocklock_expiry_lag_seconds) > 10
        for: 1m
        labels: {severity: warn}
        annotations: {summary: "Expired holds are not going back on sale"}
      - alert: StocklockLockDown
        expr: stocklock_lock_up == 0
        for: 1m
        labels: {severity: warn}
        annotations: {summary: "{{ $labels.instance }} is selling under Postgres alone"}
      - alert: StocklockLeasesLost
        expr: increase(stocklock_lock_leases_lost_total[5m]) > 3
        labels: {severity: warn}
        annotations: {summary: "{{ $labels.instance }} pauses for longer than its locks last"}
      - alert: StocklockEventsLag
        expr: max by (sink) (stocklock_sink_lag_seconds) > 60
        for: 2m
        labels: {severity: warn}
        annotations: {summary: "The sink {{ $labels.sink }} is over a minute behind"}
      - alert: StocklockSinkNeedsReplay
        expr: max by (sink) (stocklock_sink_disabled) > 0 or max by (sink) (stocklock_sink_parked) > 0
        labels: {severity: warn}
        annotations: {summary: "The sink {{ $labels.sink }} is disabled or has parked events"}
      - alert: StocklockQueueFailing
        expr: stocklock_command_queue_failing > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot take orders from the {{ $labels.queue }} queue"}
      - alert: StocklockDeadLetters
        expr: sum by (queue) (increase(stocklock_command_queue_dead_letters_total[5m])) > 0
        labels: {severity: warn}
        annotations: {summary: "Commands from the {{ $labels.queue }} queue became dead letters"}
