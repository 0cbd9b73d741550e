# All that a highwater-server outside the cluster needs in order to scale the Deployment trino-worker.
# For one inside it, the chart in packaging/helm makes the same Role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: highwater-trino-worker
  namespace: trino
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: highwater-trino-worker
  namespace: trino
rules:
  # The count, and the annotation that shares it out among the groups.
  - {apiGroups: [apps], resources: [deployments], resourceNames: [trino-worker], verbs: [get, patch]}
  # Each pod's group, and which pods go.
  - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}
  # Whether something else scales the Deployment.
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: highwater-trino-worker
  namespace: trino
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: highwater-trino-worker
subjects:
  - kind: ServiceAccount
    name: highwater-trino-worker
    namespace: trino
