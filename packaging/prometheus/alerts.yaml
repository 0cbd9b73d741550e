# The rules expect scrape jobs named highwater-agent and highwater-server.
groups:
  - name: highwater-agent
    rules:
      - alert: HighwaterAgentDown
        expr: up{job="highwater-agent"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer, so its disks may not grow"
          description: See systemctl status highwater-agent.
      # The agent has judged the time to full, so this does not wait. It goes on firing while the agent does not answer.
      - alert: HighwaterAboutToFill
        expr: |
          max by (job, instance, mount) (
            max_over_time(highwater_condition{condition=~"about-to-fill|full"}[2m])
            or ALERTS{alertname="HighwaterAboutToFill"} and on (job, instance) up == 0
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} is full or about to fill"
          description: agentctl status gives the cause and the cure.
      # A hold can begin and end between two scrapes, so this goes by the counter too.
      - alert: HighwaterWritersHeld
        expr: highwater_hold_seconds + (highwater_held_seconds_total - min_over_time(highwater_held_seconds_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Writers of {{ $labels.mount }} on {{ $labels.instance }} have waited {{ $value | humanizeDuration }} for space"
          description: agentctl history says what held the growth up.
      - alert: HighwaterCannotGrow
        expr: highwater_condition{severity="critical",condition!~"about-to-fill|full"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has the condition {{ $labels.condition }}"
          description: agentctl status gives the cause and the cure.
      - alert: HighwaterNeedsAttention
        expr: highwater_condition{severity="warning"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has the condition {{ $labels.condition }}"
          description: agentctl status gives the cause and the cure.
      - alert: HighwaterAlmostFull
        expr: highwater_used_bytes / highwater_size_bytes > 0.97
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} is over 97% full"
          description: agentctl status says why it has not grown.
      - alert: HighwaterNearingMaximum
        expr: highwater_used_bytes / highwater_max_size_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} uses over 80% of its maximum size"
          description: Raise max_size, or free space.
      - alert: HighwaterLeftPaused
        expr: highwater_paused == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mount }} on {{ $labels.instance }} has been paused for two hours"
          description: Run agentctl resume.

  # Every replica gives the same figures, hence max.
  - name: highwater-server
    rules:
      - alert: HighwaterServerDown
        expr: up{job="highwater-server"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The server on {{ $labels.instance }} does not answer"
          description: Disks still grow. Warehouses do not scale unless another replica runs.
      - alert: HighwaterNoLeader
        expr: max by (job) (highwater_server_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica runs the background jobs"
          description: See the log, and check the database.
      - alert: HighwaterSilentNodes
        expr: max by (job) (highwater_fleet_nodes{presence="silent"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Silent nodes: {{ $value }}"
          description: See agentctl fleet.
      - alert: HighwaterOrphans
        expr: max by (job) (highwater_fleet_orphan_sets) > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "Sets of volumes that are paid for and attached nowhere: {{ $value }}"
          description: See agentctl orphans.
      - alert: HighwaterAlertsUndelivered
        expr: max by (job) (highwater_fleet_alert_delivery_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The server's own alerts are not reaching a webhook"
          description: The dashboard shows the error.
      - alert: HighwaterWarehouseTrouble
        expr: max by (job, warehouse, condition) (highwater_warehouse_condition{severity="critical"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The warehouse {{ $labels.warehouse }} has the condition {{ $labels.condition }}"
          description: See agentctl warehouse.
