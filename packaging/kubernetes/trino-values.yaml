# Values for the chart trino/trino (github.com/trinodb/charts), with which a deleted worker first finishes its queries.
#   helm upgrade --install trino trino/trino --namespace trino -f your-values.yaml -f trino-values.yaml
server:
  # Highwater leaves a Deployment alone while either of these scales it.
  autoscaling:
    enabled: false
  keda:
    enabled: false

worker:
  # A week, after which Kubernetes kills what still runs. It must be at least the target's longest_query.
  terminationGracePeriodSeconds: 604800
  # The chart's own hook asks only once, so a worker that is deleted while it starts goes on taking queries.
  # The chart allows either that hook or the one below.
  gracefulShutdown:
    enabled: false
  lifecycle:
    preStop:
      exec:
        command: [/bin/sh, /etc/trino/drain.sh]
  annotations:
    highwater/prestop-drains: "true"
  additionalConfigFiles:
    # SIGTERM, which follows the hook, would end the worker's tasks.
    drain.sh: |
      # Asks until nothing listens (curl's exit code 7).
      while :; do
        curl --silent --show-error --fail --max-time 10 --noproxy '*' --output /dev/null \
          --request PUT --header 'X-Trino-User: highwater' --header 'Content-Type: application/json' \
          --data '"SHUTTING_DOWN"' 'http://localhost:{{ .Values.service.port }}/v1/info/state'
        [ $? != 7 ] || exit 0
        sleep 1
      done
    # By default a worker refuses to be shut down.
    access-control.properties: |
      access-control.name=file
      security.config-file=/etc/trino/shutdown-rules.json
    shutdown-rules.json: |
      {"system_information": [{"user": "highwater", "allow": ["read", "write"]}]}
