{{- $name := include "highwater.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "highwater.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
{{- range $position, $warehouse := .Values.settings.warehouses }}
{{- $target := dig "target" "kubernetes" dict $warehouse }}
{{- if and $target (not $target.kubeconfig) }}
{{- $role := printf "%s:%s:%v" $.Release.Namespace $name $warehouse.name }}
{{- $namespace := required (printf "settings.warehouses[%d].target.kubernetes.namespace is missing" $position) $target.namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $role }}
  namespace: {{ quote $namespace }}
  labels: {{- include "highwater.labels" $ | nindent 4 }}
rules:
  {{- if $target.deployment }}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ quote $target.deployment }}], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list]}
  {{- else }}
  {{- /* Every index that a warehouse can have, since max_groups may be changed while groups run. */}}
  {{- $sets := list }}
  {{- range $pattern := compact (list (required "a kubernetes target needs deployment or executors" $target.executors) $target.coordinators) }}
  {{- range until 200 }}{{ $sets = append $sets (replace "{group}" (toString .) $pattern) }}{{ end }}
  {{- end }}
  - {apiGroups: [apps], resources: [statefulsets/scale], resourceNames: {{ toJson $sets }}, verbs: [get, patch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $role }}
  namespace: {{ quote $namespace }}
  labels: {{- include "highwater.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
