{{/*
What the roles' Deployments share. It takes:

  root    the chart's root
  role    controller, router, console or storage, which is also the key of its values
  labels  more labels for the pods
  ports   the container's ports by name, besides admin
  args    the role's own flags; one with an empty value is left out, and a list is repeated
  grace   seconds from SIGTERM to SIGKILL
  env     more variables, if any
  config  the content of the ConfigMap tenon-<role>, to mount at /etc/tenon, if any
  envFrom a Secret, or a list of them, whose keys become variables, if any; a blank name is left out
  nats    true for a role that connects to JetStream
  hooks   a Secret to mount at /var/run/hooks, if any
  kafka   a Secret to mount at /var/run/kafka, if any
  claim   a PersistentVolumeClaim to mount at /data, if any
*/}}
{{- define "tenon.deployment" -}}
{{- $root := .root }}
{{- $values := get $root.Values .role }}
{{- $natsSecret := and .nats $root.Values.nats.url $root.Values.nats.existingSecret -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenon-{{ .role }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "tenon.labels" $root | nindent 4 }}
    app.kubernetes.io/component: {{ .role }}
spec:
  {{- if .claim }}
  # One pod at a time has the volume.
  replicas: 1
  strategy:
    type: Recreate
  {{- else }}
  replicas: {{ $values.replicas | int }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tenon.selector" .role | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tenon.selector" .role | nindent 8 }}
        {{- toYaml .labels | nindent 8 }}
      annotations:
        tenon.dev/credentials-checksum: {{ include "tenon.credentialChecksum" . | quote }}
        {{- with .config }}
        tenon.dev/config-checksum: {{ sha256sum . | quote }}
        {{- end }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: tenon-{{ .role }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .grace }}
      securityContext:
        {{- toYaml $root.Values.podSecurityContext | nindent 8 }}
      {{- with $root.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if get $values $field }}
      {{- pick $values $field | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .claim }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "tenon.selector" $.role | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .role }}
          image: {{ include "tenon.image" $root | quote }}
          imagePullPolicy: {{ $root.Values.image.pullPolicy }}
          args:
            - {{ .role }}
            - --admin-addr=:9090
            - --log-format={{ $root.Values.log.format }}
            - --log-level={{ $root.Values.log.level }}
            {{- range $flag, $value := .args }}
            {{- if kindIs "slice" $value }}
            {{- range $value }}
            - {{ printf "--%s=%v" $flag . | quote }}
            {{- end }}
            {{- else if toString $value }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- if and .nats $root.Values.nats.url }}
            - {{ print "--nats-url=" $root.Values.nats.url | quote }}
            - --nats-replicas={{ $root.Values.nats.replicas | int }}
            {{- end }}
            {{- if $natsSecret }}
            - --nats-credentials-dir=/var/run/nats
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            # Set even if empty, because unset means "default".
            - name: FISSION_RESOURCE_NAMESPACES
              value: {{ join "," $root.Values.tenants.namespaces | quote }}
            {{- range $name, $value := .env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          {{- with kindIs "slice" .envFrom | ternary .envFrom (list .envFrom) | compact }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            {{- /* With a full disk storage is not ready, but must stay in its Service: deleting and signing in need it. */}}
            httpGet: {path: {{ eq .role "storage" | ternary "/servingz" "/readyz" }}, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: credentials, mountPath: /var/run/tenon, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .config }}
            - {name: config, mountPath: /etc/tenon, readOnly: true}
            {{- end }}
            {{- if $natsSecret }}
            - {name: nats, mountPath: /var/run/nats, readOnly: true}
            {{- end }}
            {{- if .hooks }}
            - {name: hooks, mountPath: /var/run/hooks, readOnly: true}
            {{- end }}
            {{- if .kafka }}
            - {name: kafka, mountPath: /var/run/kafka, readOnly: true}
            {{- end }}
            {{- if .claim }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: credentials
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range (include "tenon.credentialFiles" . | fromYaml).secrets }}
              - secret:
                  name: {{ quote .name }}
                  items:
                    {{- range .files }}
                    - {key: {{ quote . }}, path: {{ quote . }}}
                    {{- end }}
              {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if .config }}
        - name: config
          configMap: {name: tenon-{{ .role }}}
        {{- end }}
        {{- with $natsSecret }}
        - name: nats
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- with .hooks }}
        - name: hooks
          secret: {secretName: {{ quote . }}, defaultMode: 288, items: [{key: secret, path: secret}]}
        {{- end }}
        {{- with .kafka }}
        - name: kafka
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- with .claim }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ quote . }}
        {{- end }}
{{- end }}
