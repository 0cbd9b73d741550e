{{- define "highwater.name" -}}
{{- ternary .Release.Name (printf "%s-highwater" .Release.Name) (contains "highwater" .Release.Name) -}}
{{- end -}}

{{- define "highwater.labels" -}}
app.kubernetes.io/name: highwater
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "highwater.metadata" -}}
name: {{ include "highwater.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "highwater.labels" . | nindent 2 }}
{{- end -}}

{{- define "highwater.tlsSecret" -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "highwater.name" .)) -}}
{{- end -}}

{{- define "highwater.settings" -}}
{{- $own := dict "listen" "0.0.0.0:8470" "data_dir" "/var/lib/highwater-server" -}}
{{- $_ := set $own "tls" (dict "cert_file" "/etc/highwater-tls/tls.crt" "key_file" "/etc/highwater-tls/tls.key") -}}
{{- if .Values.tls.proxy }}{{ $_ := set $own "tls" (dict "proxy" true) }}{{ end -}}
{{- if .Values.databaseSecret }}{{ $_ := set $own "database_file" "/etc/highwater-database/url" }}{{ end -}}
{{- range list "listen" "data_dir" "tls" "database" "database_file" -}}
{{- if hasKey $.Values.settings . -}}
{{- fail (printf "settings.%s is set by the chart: remove it, and use the values service, storage, tls or databaseSecret" .) -}}
{{- end -}}
{{- end -}}
{{- toYaml (merge $own .Values.settings) -}}
{{- end -}}
