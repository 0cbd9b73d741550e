{{- $labels := dict "app.kubernetes.io/name" "trino" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "worker" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-worker}
data:
  node.properties: node.environment=production
  config.properties: "coordinator=false\nhttp-server.http.port={{ .Values.service.port }}"
  {{- range $name, $text := .Values.worker.additionalConfigFiles }}
  {{ $name }}: {{ tpl $text $ | toJson }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}-worker}
spec:
  {{- if not .Values.server.autoscaling.enabled }}
  replicas: {{ .Values.server.workers }}
  {{- end }}
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}, annotations: {{ toJson .Values.worker.annotations }}}
    spec:
      terminationGracePeriodSeconds: {{ .Values.worker.terminationGracePeriodSeconds }}
      volumes: [{name: config-volume, configMap: {name: {{ .Release.Name }}-worker}}]
      containers:
        - name: trino-worker
          image: trinodb/trino
          volumeMounts: [{name: config-volume, mountPath: /etc/trino}]
          lifecycle: {{ toJson .Values.worker.lifecycle }}
