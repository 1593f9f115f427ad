{{- $persistence := .Values.storage.persistence }}
{{- $s3 := .Values.storage.s3 }}
{{- $stateless := and $s3.url .Values.nats.url }}
{{- if and (gt (int .Values.storage.replicas) 1) (not $stateless) }}
{{- fail "storage.replicas can be above 1 only with both storage.s3.url and nats.url" }}
{{- end }}
{{- $args := merge (include "tenon.logArgs" . | fromYaml) (dict
  "data-dir" (ternary "/tmp/data" "/data" (not (not $stateless)))
  "archive-bucket" $s3.url
  "archive-retention" .Values.storage.archiveRetention
) }}
{{- include "tenon.deployment" (dict
  "root" . "role" "storage" "args" $args "grace" 30 "nats" true "envFrom" $s3.existingSecret
  "labels" (dict "svc" "storagesvc" "application" "fission-storage")
  "ports" (dict "mtls" 8443 "streams" 4222)
  "claim" (and (not $stateless) (include "tenon.claim" .))
) }}
---
apiVersion: v1
kind: Service
metadata:
  name: storagesvc
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: storage
    application: fission-storage
spec:
  selector:
    {{- include "tenon.selector" "storage" | nindent 4 }}
  ports:
    - {name: mtls, port: 8443, targetPort: 8443}
    - {name: streams, port: 4222, targetPort: 4222}
    # The fission CLI forwards to the last port, as a number. It is bound to the pod's loopback.
    - {name: forward, port: 80, targetPort: 8000}
{{- if not (or $persistence.existingClaim $stateless) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tenon-storage
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" . | nindent 4 }}
    app.kubernetes.io/component: storage
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote $persistence.size }}
{{- end }}
