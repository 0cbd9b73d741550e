# Required: where you pushed what `make image` built, such as registry.example.com/highwater-server:1.2.0.
image: ""
imagePullSecrets: []

# The server's settings, as in server.yaml. The chart sets listen, data_dir, tls and database_file.
# Each warehouse with a kubernetes target and no kubeconfig gets a Role in its namespace.
settings: {}

tls:
  # A Secret of type kubernetes.io/tls. Without one, the chart makes a self-signed certificate.
  secretName: ""
  # Serve plain HTTP, because an ingress or a mesh provides TLS.
  proxy: false

# The volume for SQLite. It outlasts `helm uninstall`.
storage:
  size: 10Gi
  className: ""

# PostgreSQL instead of the volume: a Secret whose key "url" holds a postgres:// URL.
databaseSecret: ""
# More than one needs PostgreSQL.
replicas: 1

# Secrets for the settings that name a file. Each key is at /etc/highwater-secrets/SECRET/KEY.
secrets: []

service:
  type: ClusterIP
  annotations: {}
# For an IAM role, as with eks.amazonaws.com/role-arn.
serviceAccountAnnotations: {}
env: []
resources:
  requests: {cpu: 100m, memory: 512Mi}
nodeSelector: {}
tolerations: []
