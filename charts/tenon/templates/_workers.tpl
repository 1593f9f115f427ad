{{/* "true" if there are workers, else blank, as with values that are reused from a release that had none. */}}
{{- define "tenon.workers" -}}
{{- with .Values.workers }}{{ if .enabled }}true{{ end }}{{ end }}
{{- end }}

{{/* The roles derive the same name. */}}
{{- define "tenon.workerNamespace" -}}
{{ trunc 55 .Release.Namespace }}-workers
{{- end }}

{{/* Refuses the values that the schema cannot judge. */}}
{{- define "tenon.checkWorkers" -}}
{{- $workers := .Values.workers }}
{{- if gt (int $workers.min) (int $workers.max) }}
{{- fail (printf "workers.min is %d, above workers.max; lower it to %d or less" (int $workers.min) (int $workers.max)) }}
{{- end }}
{{- $memory := $workers.resources.limits.memory }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- if lt (mulf (regexFind "^[0-9.]+" $memory) (get $units (regexFind "[A-Za-z]+$" $memory))) (mulf 512 $units.Mi) }}
{{- fail (printf "workers.resources.limits.memory is %s, which leaves no room for instances; raise it to 512Mi or more" $memory) }}
{{- end }}
{{- if has (include "tenon.workerNamespace" .) .Values.router.trustedNamespaces }}
{{- fail "router.trustedNamespaces names the workers' namespace, whose pods run tenants' code; remove it" }}
{{- end }}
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
