{{/* "true" if there are workers, else blank, as with values that are reused from a release that had none. */}}
{{- define "tenon.workers" -}}
{{- with .Values.workers }}{{ if .enabled }}true{{ end }}{{ end }}
{{- end }}

{{/* The roles derive the same name. */}}
{{- define "tenon.workerNamespace" -}}
{{ trunc 55 .Release.Namespace }}-workers
{{- end }}

{{- define "tenon.workerLabels" -}}
{{ include "tenon.labels" . }}
app.kubernetes.io/component: worker
{{- end }}

{{/*
userNamespace or privileged. For auto, an upgrade never gives workers more than they have.
Where Helm cannot read the cluster it finds no node, and the answer is the one that runs everywhere.
*/}}
{{- define "tenon.workerPrivilege" -}}
{{- $privilege := .Values.workers.privilege }}
{{- if eq $privilege "auto" }}
{{- $privilege = "privileged" }}
{{- range (lookup "apps/v1" "Deployment" (include "tenon.workerNamespace" .) "").items }}
{{- if not (dig "spec" "template" "spec" "hostUsers" true .) }}
{{- $privilege = "userNamespace" }}
{{- end }}
{{- end }}
{{- /* Before 1.33 the API server drops hostUsers unless a feature gate is set, whatever the nodes report. */}}
{{- if and (semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version) (include "tenon.nodesHaveUserNamespaces" .) }}
{{- $privilege = "userNamespace" }}
{{- end }}
{{- end }}
{{- $privilege }}
{{- end }}

{{/* "true" if some Linux nodes match workers.nodeSelector, and each can run a pod in a user namespace. `tenon doctor` judges alike. */}}
{{- define "tenon.nodesHaveUserNamespaces" -}}
{{- $selector := merge (dict "kubernetes.io/os" "linux") (.Values.workers.nodeSelector | default dict) }}
{{- $answers := list }}
{{- range $node := (lookup "v1" "Node" "" "").items }}
{{- $matches := true }}
{{- range $label, $value := $selector }}
{{- $matches = and $matches (eq (dig "metadata" "labels" $label "-" $node) $value) }}
{{- end }}
{{- if $matches }}
{{- $answers = append $answers (include "tenon.nodeHasUserNamespaces" $node) }}
{{- end }}
{{- end }}
{{- if and $answers (not (has "" $answers)) }}true{{ end }}
{{- end }}

{{/* The handler without a name is the default one. A Secret's volume needs the ID-mapped tmpfs of Linux 6.3. */}}
{{- define "tenon.nodeHasUserNamespaces" -}}
{{- $kernel := dig "status" "nodeInfo" "kernelVersion" "" . | regexFind "[0-9]+\\.[0-9]+" | default "0.0" }}
{{- $kubelet := dig "status" "nodeInfo" "kubeletVersion" "" . | regexFind "[0-9]+\\.[0-9]+" | default "0.0" }}
{{- if and (semverCompare ">=6.3" $kernel) (semverCompare ">=1.33" $kubelet) }}
{{- range dig "status" "runtimeHandlers" list . }}
{{- if and (not .name) (dig "features" "userNamespaces" false .) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}
