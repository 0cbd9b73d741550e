{{- $name := include "highwater.name" . }}
{{- $scheme := ternary "HTTP" "HTTPS" .Values.tls.proxy }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.databaseSecret) }}
{{- fail "replicas above 1 cannot share SQLite: set databaseSecret for PostgreSQL, or run one" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "highwater.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if .Values.databaseSecret }}
    type: RollingUpdate
    # Left to its default, this field would not be Helm's to remove, and would block a return to Recreate.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "highwater.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "highwater.labels" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "highwater.settings" . | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start would make the database and the first token readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: {{ required "image is missing: push what `make image` builds to your registry, and set image to its name" .Values.image | quote }}
          env: {{ toJson .Values.env }}
          resources: {{ toJson .Values.resources }}
          ports:
            - {name: web, containerPort: 8470}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A migration of the database comes before the server listens.
          startupProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: web, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          volumeMounts:
            - {name: settings, mountPath: /etc/highwater, readOnly: true}
            - {name: data, mountPath: /var/lib/highwater-server}
            - {name: tmp, mountPath: /tmp}
            {{- if not .Values.tls.proxy }}
            - {name: tls, mountPath: /etc/highwater-tls, readOnly: true}
            {{- end }}
            {{- if .Values.databaseSecret }}
            - {name: database, mountPath: /etc/highwater-database, readOnly: true}
            {{- end }}
            {{- range $i, $secret := .Values.secrets }}
            - {name: secret-{{ $i }}, mountPath: {{ printf "/etc/highwater-secrets/%s" $secret | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, secret: {secretName: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
        {{- if not .Values.tls.proxy }}
        - {name: tls, secret: {secretName: {{ include "highwater.tlsSecret" . | quote }}}}
        {{- end }}
        {{- if .Values.databaseSecret }}
        - {name: data, emptyDir: {}}
        - {name: database, secret: {secretName: {{ quote .Values.databaseSecret }}}}
        {{- else }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
        {{- end }}
        {{- range $i, $secret := .Values.secrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "highwater.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "highwater.labels" . | nindent 4 }}
  ports:
    - {name: {{ lower $scheme }}, port: 8470, targetPort: web}
{{- if not .Values.databaseSecret }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "highwater.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.storage.size }}}
{{- end }}
