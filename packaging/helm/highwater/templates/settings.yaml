# A Secret, since settings may hold a webhook's address or a password.
apiVersion: v1
kind: Secret
metadata: {{- include "highwater.metadata" . | nindent 2 }}
data:
  server.yaml: {{ include "highwater.settings" . | b64enc }}
{{- if not (or .Values.tls.proxy .Values.tls.secretName) }}
{{- $name := include "highwater.name" . }}
{{- $service := printf "%s.%s.svc" $name .Release.Namespace }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "highwater.tlsSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "highwater.labels" . | nindent 4 }}
data:
  {{- with lookup "v1" "Secret" .Release.Namespace (include "highwater.tlsSecret" .) }}
  {{- /* An upgrade keeps the certificate, which clients have been told to trust. */}}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $made := genSelfSignedCert $name (list "127.0.0.1") (list "localhost" $name $service (printf "%s.cluster.local" $service)) 3650 }}
  tls.crt: {{ b64enc $made.Cert }}
  tls.key: {{ b64enc $made.Key }}
  {{- end }}
{{- end }}
