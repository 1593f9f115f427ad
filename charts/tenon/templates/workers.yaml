{{- if include "tenon.workers" . }}
{{- $namespace := include "tenon.workerNamespace" . }}
{{- $privilege := include "tenon.workerPrivilege" . }}
{{- $workers := .Values.workers }}
{{- include "tenon.checkWorkers" . }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    {{- include "tenon.workerLabels" . | nindent 4 }}
    {{- range list "enforce" "warn" "audit" }}
    pod-security.kubernetes.io/{{ . }}: privileged
    {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenon-worker
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.workerLabels" . | nindent 4 }}
automountServiceAccountToken: false
---
# The controller fills this one.
apiVersion: v1
kind: Secret
metadata:
  name: tenon-worker
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.workerLabels" . | nindent 4 }}
type: Opaque
---
# The controller's policy tenon-instances opens the way out, as far as any plan with workers needs it.
# A worker holds each instance to the rules of its own plan.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenon-workers
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.workerLabels" . | nindent 4 }}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9876, protocol: TCP}]
      from:
        {{- range list "controller" "router" }}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels:
              {{- include "tenon.selector" . | nindent 14 }}
        {{- end }}
{{- range $language := $workers.languages }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenon-worker-{{ $language }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.workerLabels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      tenon.dev/worker: {{ $language }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-worker-{{ $language }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "tenon.workerLabels" $ | nindent 4 }}
    tenon.dev/worker: {{ $language }}
spec:
  # The controller owns replicas. If the chart named them, every upgrade would reset them, or conflict.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # The controller connects to a new worker before an old one is deleted.
  minReadySeconds: 3
  selector:
    matchLabels:
      tenon.dev/worker: {{ $language }}
  template:
    metadata:
      labels:
        {{- include "tenon.selector" "worker" | nindent 8 }}
        tenon.dev/worker: {{ $language }}
      annotations:
        {{- /* The Cluster Autoscaler would keep a node for the sake of an emptyDir. */}}
        {{- merge dict ($workers.podAnnotations | default dict) (dict
          "cluster-autoscaler.kubernetes.io/safe-to-evict" "true"
          "kubectl.kubernetes.io/default-container" "worker"
        ) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: tenon-worker
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause container is then process 1, and reaps the sandboxes that outlive their launcher.
      shareProcessNamespace: true
      {{- if eq $privilege "userNamespace" }}
      hostUsers: false
      {{- end }}
      terminationGracePeriodSeconds: {{ add $workers.shutdownGraceSeconds 15 }}
      {{- with concat $.Values.imagePullSecrets $.Values.functions.imagePullSecrets | uniq }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") ($workers.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- range $field := list "tolerations" "affinity" "priorityClassName" }}
      {{- if get $workers $field }}
      {{- pick $workers $field | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              tenon.dev/worker: {{ $language }}
        {{- end }}
      initContainers:
        - name: install
          image: {{ include "tenon.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [/tenon, worker, --install, /opt/tenon]
          resources:
            {{- toYaml $workers.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: program, mountPath: /opt/tenon}
      containers:
        - name: worker
          image: {{ (get $.Values.runtimes $language).image | quote }}
          imagePullPolicy: {{ $.Values.functions.imagePullPolicy }}
          command: [/opt/tenon/tenon]
          args:
            - worker
            - --language={{ $language }}
            - --credentials-dir=/var/run/tenon
            - --scratch-dir=/var/lib/tenon
            - --listen-addr=:9876
            - --admin-addr=:9090
            - --router-addr=router.{{ $.Release.Namespace }}.svc:80
            - --max-instances={{ int $workers.maxInstances }}
            - --memory={{ $workers.resources.limits.memory }}
            - --instance-disk={{ $.Values.functions.disk }}
            - --shutdown-grace={{ int $workers.shutdownGraceSeconds }}s
            - --log-format={{ $.Values.log.format }}
            - --log-level={{ $.Values.log.level }}
            {{- range $workers.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: mtls, containerPort: 9876}
            - {name: admin, containerPort: 9090}
          # A restart ends hundreds of instances, so a busy worker gets time to answer.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 10
          resources:
            {{- toYaml $workers.resources | nindent 12 }}
          # A sandbox needs a fresh /proc and /dev/net/tun, which only a privileged container has.
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: program, mountPath: /opt/tenon, readOnly: true}
            - {name: credentials, mountPath: /var/run/tenon, readOnly: true}
            - {name: scratch, mountPath: /var/lib/tenon}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: program
          emptyDir: {}
        # Since the keys are named, the pod waits until the controller has written them.
        - name: credentials
          secret:
            secretName: tenon-worker
            defaultMode: 256 # 0400
            items:
              - {key: ca.crt, path: ca.crt}
              - {key: seed, path: seed}
        - name: scratch
          emptyDir: {}
        - name: tmp
          emptyDir: {}
{{- end }}
{{- end }}
