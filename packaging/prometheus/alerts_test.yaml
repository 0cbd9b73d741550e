# Run with: promtool test rules alerts_test.yaml
# Each alert is quiet while all is well, quiet until its trouble has lasted, and then fires once.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: highwater_condition{job="highwater-agent",instance="n1",mount="/scratch",condition="about-to-fill",severity="critical"}
        values: _x10 1 stale
      - series: highwater_condition{job="highwater-agent",instance="n1",mount="/scratch",condition="full",severity="critical"}
        values: _x11 1+0x4 stale
      - series: up{job="highwater-agent",instance="n1"}
        values: 1+0x15 0+0x14 1+0x5
    alert_rule_test:
      - {alertname: HighwaterAboutToFill, eval_time: 9m}
      - alertname: HighwaterAboutToFill
        eval_time: 10m
        exp_alerts: &about-to-fill
          - exp_labels: {job: highwater-agent, instance: n1, mount: /scratch, severity: critical}
            exp_annotations:
              summary: "/scratch on n1 is full or about to fill"
              description: agentctl status gives the cause and the cure.
      - {alertname: HighwaterAboutToFill, eval_time: 11m, exp_alerts: *about-to-fill}
      - {alertname: HighwaterCannotGrow, eval_time: 15m}
      - {alertname: HighwaterAboutToFill, eval_time: 30m, exp_alerts: *about-to-fill}
      - {alertname: HighwaterAboutToFill, eval_time: 32m}
  - interval: 1m
    input_series:
      - series: highwater_hold_seconds{job="highwater-agent",instance="n1",mount="/scratch"}
        values: 0+0x30
      - series: highwater_held_seconds_total{job="highwater-agent",instance="n1",mount="/scratch"}
        values: 0+0x9 23+0x20
    alert_rule_test:
      - {alertname: HighwaterWritersHeld, eval_time: 9m}
      - alertname: HighwaterWritersHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: highwater-agent, instance: n1, mount: /scratch, severity: warning}
            exp_annotations:
              summary: "Writers of /scratch on n1 have waited 23s for space"
              description: agentctl history says what held the growth up.
      - {alertname: HighwaterWritersHeld, eval_time: 21m}
  - interval: 1m
    input_series:
      - series: up{job="highwater-agent",instance="n1"}
        values: 1+0x9 0+0x6
      - series: up{job="other",instance="n1"}
        values: 0+0x9 0+0x6
    alert_rule_test:
      - {alertname: HighwaterAgentDown, eval_time: 14m}
      - alertname: HighwaterAgentDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: highwater-agent, instance: n1, severity: critical}
            exp_annotations:
              summary: "The agent on n1 does not answer, so its disks may not grow"
              description: See systemctl status highwater-agent.
  - interval: 1m
    input_series:
      - series: highwater_condition{instance="n1",mount="/scratch",condition="at-maximum",severity="critical"}
        values: _x10 1+0x3
      - series: highwater_condition{instance="n1",mount="/scratch",condition="ec2-throttled",severity="warning"}
        values: 1+0x9 1+0x3
    alert_rule_test:
      - {alertname: HighwaterCannotGrow, eval_time: 11m}
      - alertname: HighwaterCannotGrow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: n1, mount: /scratch, condition: at-maximum, severity: critical}
            exp_annotations:
              summary: "n1 has the condition at-maximum"
              description: agentctl status gives the cause and the cure.
  - interval: 1m
    input_series:
      - series: highwater_condition{instance="n1",mount="/scratch",condition="ec2-throttled",severity="warning"}
        values: _x10 1+0x16
      - series: highwater_condition{instance="n1",mount="/scratch",condition="would-grow",severity="info"}
        values: 1+0x9 1+0x16
    alert_rule_test:
      - {alertname: HighwaterNeedsAttention, eval_time: 24m}
      - alertname: HighwaterNeedsAttention
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: n1, mount: /scratch, condition: ec2-throttled, severity: warning}
            exp_annotations:
              summary: "n1 has the condition ec2-throttled"
              description: agentctl status gives the cause and the cure.
  - interval: 1m
    input_series:
      - series: highwater_used_bytes{instance="n1",mount="/scratch"}
        values: 96+0x9 98+0x3
      - series: highwater_size_bytes{instance="n1",mount="/scratch"}
        values: 100+0x9 100+0x3
    alert_rule_test:
      - {alertname: HighwaterAlmostFull, eval_time: 11m}
      - alertname: HighwaterAlmostFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: n1, mount: /scratch, severity: warning}
            exp_annotations:
              summary: "/scratch on n1 is over 97% full"
              description: agentctl status says why it has not grown.
  - interval: 1m
    input_series:
      - series: highwater_used_bytes{instance="n1",mount="/scratch"}
        values: 79+0x9 81+0x11
      - series: highwater_max_size_bytes{instance="n1",mount="/scratch"}
        values: 100+0x9 100+0x11
    alert_rule_test:
      - {alertname: HighwaterNearingMaximum, eval_time: 19m}
      - alertname: HighwaterNearingMaximum
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: n1, mount: /scratch, severity: warning}
            exp_annotations:
              summary: "/scratch on n1 uses over 80% of its maximum size"
              description: Raise max_size, or free space.
  - interval: 1m
    input_series:
      - series: highwater_paused{instance="n1",mount="/scratch"}
        values: 0+0x9 1+0x121
    alert_rule_test:
      - {alertname: HighwaterLeftPaused, eval_time: 129m}
      - alertname: HighwaterLeftPaused
        eval_time: 130m
        exp_alerts:
          - exp_labels: {instance: n1, mount: /scratch, severity: warning}
            exp_annotations:
              summary: "/scratch on n1 has been paused for two hours"
              description: Run agentctl resume.
  - interval: 1m
    input_series:
      - series: up{job="highwater-server",instance="s1"}
        values: 1+0x9 0+0x6
    alert_rule_test:
      - {alertname: HighwaterServerDown, eval_time: 14m}
      - alertname: HighwaterServerDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: highwater-server, instance: s1, severity: warning}
            exp_annotations:
              summary: "The server on s1 does not answer"
              description: Disks still grow. Warehouses do not scale unless another replica runs.
  - interval: 1m
    input_series:
      - series: highwater_server_leader{job="highwater-server",instance="s1"}
        values: 1+0x9 0+0x6
      - series: highwater_server_leader{job="highwater-server",instance="s2"}
        values: 0+0x9 0+0x6
    alert_rule_test:
      - {alertname: HighwaterNoLeader, eval_time: 14m}
      - alertname: HighwaterNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: highwater-server, severity: critical}
            exp_annotations:
              summary: "No replica runs the background jobs"
              description: See the log, and check the database.
  - interval: 1m
    input_series:
      - series: highwater_fleet_nodes{job="highwater-server",instance="s1",presence="silent"}
        values: 0+0x9 2+0x16
      - series: highwater_fleet_nodes{job="highwater-server",instance="s2",presence="silent"}
        values: 0+0x9 2+0x16
      - series: highwater_fleet_nodes{job="highwater-server",presence="live"}
        values: 9+0x9 9+0x16
    alert_rule_test:
      - {alertname: HighwaterSilentNodes, eval_time: 24m}
      - alertname: HighwaterSilentNodes
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: highwater-server, severity: warning}
            exp_annotations:
              summary: "Silent nodes: 2"
              description: See agentctl fleet.
  - interval: 1m
    input_series:
      - series: highwater_fleet_orphan_sets{job="highwater-server",instance="s1"}
        values: 0+0x9 2+0x181
      - series: highwater_fleet_orphan_sets{job="highwater-server",instance="s2"}
        values: 0+0x9 2+0x181
    alert_rule_test:
      - {alertname: HighwaterOrphans, eval_time: 189m}
      - alertname: HighwaterOrphans
        eval_time: 190m
        exp_alerts:
          - exp_labels: {job: highwater-server, severity: warning}
            exp_annotations:
              summary: "Sets of volumes that are paid for and attached nowhere: 2"
              description: See agentctl orphans.
  - interval: 1m
    input_series:
      - series: highwater_fleet_alert_delivery_failing{job="highwater-server"}
        values: 0+0x9 1+0x16
    alert_rule_test:
      - {alertname: HighwaterAlertsUndelivered, eval_time: 24m}
      - alertname: HighwaterAlertsUndelivered
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: highwater-server, severity: warning}
            exp_annotations:
              summary: "The server's own alerts are not reaching a webhook"
              description: The dashboard shows the error.
  - interval: 1m
    input_series:
      - series: highwater_warehouse_condition{job="highwater-server",instance="s1",warehouse="bi",condition="demand-unknown",severity="critical"}
        values: _x10 1+0x6
      - series: highwater_warehouse_condition{job="highwater-server",instance="s2",warehouse="bi",condition="demand-unknown",severity="critical"}
        values: _x10 1+0x6
    alert_rule_test:
      - {alertname: HighwaterWarehouseTrouble, eval_time: 14m}
      - alertname: HighwaterWarehouseTrouble
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: highwater-server, warehouse: bi, condition: demand-unknown, severity: critical}
            exp_annotations:
              summary: "The warehouse bi has the condition demand-unknown"
              description: See agentctl warehouse.
