{{- $persistence := .Values.storage.persistence }}
{{- include "tenon.deployment" (dict
  "root" . "role" "storage" "args" (dict "data-dir" "/data") "grace" 30
  "labels" (dict "svc" "storagesvc" "application" "fission-storage")
  "ports" (dict "mtls" 8443)
  "claim" (include "tenon.claim" .)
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
    # The fission CLI forwards to the last port, as a number. It is bound to the pod's loopback.
    - {name: forward, port: 80, targetPort: 8000}
{{- if not $persistence.existingClaim }}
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
