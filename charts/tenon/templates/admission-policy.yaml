{{- /*
RBAC cannot confine `create` to a name, a binding to some namespaces, or a pod to a shape. These
policies do. They judge only requests by Tenon's own accounts.
*/}}

{{- /* A policy's binding, and the policy up to its match conditions. */}}
{{- define "tenon.admissionHead" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels:
    {{- include "tenon.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .name }}
  labels:
    {{- include "tenon.labels" .root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with .label }}
    objectSelector:
      matchExpressions: [{key: {{ . }}, operator: Exists}]
    {{- end }}
    resourceRules:
      - apiGroups: [{{ .group | quote }}]
        apiVersions: ["*"]
        resources: {{ splitList ", " .resource | toJson }}
        operations: [{{ .operations }}]
{{- end }}

{{- /* The same up to its variables and validations, for Tenon's accounts or those of some roles. */}}
{{- define "tenon.admissionPolicy" }}
{{- include "tenon.admissionHead" . }}
{{- $accounts := list }}
{{- range .roles | default (list "controller" "router" "storage" "console") }}
{{- $accounts = append $accounts (printf "'system:serviceaccount:%s:tenon-%s'" $.root.Release.Namespace .) }}
{{- end }}
  matchConditions:
    - name: by-tenon
      expression: >-
        request.userInfo.username in [{{ join ", " $accounts }}]
{{- end }}

{{- /* True if a write keeps the metadata that acts on its own: an owner that is gone deletes an object. */}}
{{- define "tenon.keepsMetadata" -}}
object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}) &&
object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
{{- end }}

{{- /* A variable with the names of the labels, or the annotations, that a write adds, changes or removes. */}}
{{- define "tenon.changed" -}}
- name: {{ . }}
  expression: >-
    (oldObject.metadata.?{{ . }}.orValue({}).map(name, name) + object.metadata.?{{ . }}.orValue({}).map(name, name)).filter(name,
    oldObject.metadata.?{{ . }}[?name] != object.metadata.?{{ . }}[?name])
{{- end }}

{{- if .Values.admissionPolicy.enabled }}
{{- $accounts := "['fission-fetcher', 'fission-builder']" }}

{{- /* DELETE is not judged: the controller gives up its binding after the label is gone. */}}
{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-role-bindings" "group" "rbac.authorization.k8s.io" "resource" "rolebindings" "operations" "CREATE, UPDATE") }}
  variables:
    - name: labels
      expression: "has(namespaceObject.metadata.labels) ? namespaceObject.metadata.labels : {}"
    - name: console
      expression: object.metadata.name == 'tenon:console' && variables.labels[?'managed-by'].orValue('') == 'fission-console'
  validations:
    - expression: >-
        (object.metadata.name == 'tenon:controller' || variables.console) &&
        object.roleRef.kind == 'ClusterRole' && object.roleRef.name == (variables.console ? 'tenon:console-tenant' : 'tenon:tenant') &&
        has(object.subjects) && size(object.subjects) == 1 && object.subjects[0].kind == 'ServiceAccount' &&
        object.subjects[0].name == (variables.console ? 'tenon-console' : 'tenon-controller') &&
        object.subjects[0].?namespace.orValue('') == '{{ .Release.Namespace }}'
      reason: Forbidden
      message: >-
        Tenon may write only the RoleBinding tenon:controller, of the ClusterRole tenon:tenant to the
        ServiceAccount {{ .Release.Namespace }}/tenon-controller alone, and in a console's namespace
        tenon:console, of tenon:console-tenant to tenon-console alone
    - expression: >-
        !request.namespace.startsWith('kube-') && !(request.namespace in
        ['{{ .Release.Namespace }}', '{{ include "tenon.standbyNamespace" . }}', '{{ include "tenon.workerNamespace" . }}'])
      reason: Forbidden
      message: Tenon may bind itself only in a tenant, which its own namespaces and kube-* never are
    - expression: >-
        {{- range .Values.tenants.namespaces }}
        request.namespace == {{ . | toString | quote }} ||
        {{- end }}
        {{- if .Values.tenants.acceptEnabledLabel }}
        variables.labels[?'fission.io/enabled'].orValue('') == 'true' ||
        {{- end }}
        variables.labels[?'fission.io/managed'].orValue('') == 'true'
      reason: Forbidden
      message: >-
        Tenon may bind itself only in a tenant: a namespace with the label fission.io/managed=true
        {{- if .Values.tenants.acceptEnabledLabel }} or fission.io/enabled=true{{ end }}, or one in
        the chart's tenants.namespaces

{{- /* A write to this subresource can change metadata too, and so could make any namespace a tenant. */}}
{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-namespace-status" "group" "" "resource" "namespaces/status" "operations" "UPDATE") }}
  validations:
    - expression: >-
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        {{- include "tenon.keepsMetadata" . | nindent 8 }}
      reason: Forbidden
      message: Tenon may change only a namespace's status, and no label, annotation, finalizer or owner

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-namespace-labels" "group" "" "resource" "namespaces" "operations" "UPDATE" "roles" (list "controller")) }}
  variables:
    {{- include "tenon.changed" "labels" | nindent 4 }}
  validations:
    - expression: >-
        variables.labels.all(name, name in ['tenon.dev/plan', 'tenon.dev/suspended']) &&
        {{- include "tenon.keepsMetadata" . | nindent 8 }}
      reason: Forbidden
      message: Tenon may change only a tenant's labels tenon.dev/plan and tenon.dev/suspended

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-service-accounts" "group" "" "resource" "serviceaccounts" "operations" "CREATE, UPDATE") }}
  validations:
    - expression: object.metadata.name in {{ $accounts }}
      reason: Forbidden
      message: Tenon may write only the ServiceAccounts fission-fetcher and fission-builder

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-network-policies" "group" "networking.k8s.io" "resource" "networkpolicies" "operations" "CREATE, UPDATE") }}
  variables:
    {{- include "tenon.changed" "labels" | nindent 4 }}
    {{- include "tenon.changed" "annotations" | nindent 4 }}
  validations:
    - expression: >-
        object.metadata.name in ['tenon-instances', 'tenon-egress'] ||
        request.operation == 'UPDATE' && size(variables.labels) == 0 &&
        variables.annotations.all(name, name == 'tenon.dev/suspended-egress') &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.spec.?podSelector == oldObject.spec.?podSelector && object.spec.?policyTypes == oldObject.spec.?policyTypes &&
        object.spec.?ingress == oldObject.spec.?ingress
      reason: Forbidden
      message: >-
        Tenon may write only the NetworkPolicy tenon-instances or tenon-egress, and of any other the egress
        rules, which it parks while a tenant is suspended

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-limits" "group" "" "resource" "resourcequotas, limitranges" "operations" "CREATE, UPDATE") }}
  validations:
    - expression: object.metadata.name == 'tenon-plan'
      reason: Forbidden
      message: Tenon may write only the ResourceQuota and the LimitRange tenon-plan

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-ingresses" "group" "networking.k8s.io" "resource" "ingresses" "operations" "CREATE, UPDATE, DELETE") }}
  variables:
    - name: versions
      expression: "request.operation == 'CREATE' ? [object] : request.operation == 'DELETE' ? [oldObject] : [object, oldObject]"
  validations:
    - expression: >-
        variables.versions.all(i, i.metadata.?labels[?'tenon.dev/ingress-of'].hasValue() &&
        i.metadata.name.startsWith(i.metadata.labels['tenon.dev/ingress-of'] + '.'))
      reason: Forbidden
      message: Tenon may write only Ingresses named <tenant>.<trigger>, with the label tenon.dev/ingress-of=<tenant>
    - expression: >-
        request.operation == 'DELETE' || !has(object.spec.defaultBackend) && object.spec.?rules.orValue([]).all(r,
        {{- with .Values.ingress.consoleHost }}
        !(r.?host.orValue('') in ['', {{ quote . }}]) &&
        {{- end }}
        !r.?host.orValue('').startsWith('*') && has(r.http) && r.http.paths.all(p,
        has(p.backend.service) && p.backend.service.name == 'router' && p.backend.service.port.?number.orValue(0) == 80))
      reason: Forbidden
      message: Tenon's Ingresses may lead only to port 80 of the Service router, from no wildcard and never from the console's host
    - expression: >-
        request.operation == 'DELETE' || object.metadata.?annotations.orValue({}).all(name, !name.contains('snippet') ||
        request.operation == 'UPDATE' && object.metadata.annotations[?name] == oldObject.metadata.?annotations[?name])
      reason: Forbidden
      message: Tenon may put no configuration snippet in an Ingress

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-pod-creation" "group" "" "resource" "pods" "operations" "CREATE") }}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: volumes
      expression: object.spec.?volumes.orValue([])
  validations:
    - expression: object.metadata.?labels[?'tenon.dev/instance'].hasValue()
      reason: Forbidden
      message: Tenon may create only pods with the label tenon.dev/instance
    - expression: object.spec.?serviceAccountName.orValue('') in {{ $accounts }}
      reason: Forbidden
      message: Tenon's pods may run only as the ServiceAccount fission-fetcher or fission-builder
    - expression: >-
        !object.spec.?automountServiceAccountToken.orValue(true) &&
        variables.volumes.all(v, v.?projected.?sources.orValue([]).all(s,
        has(s.configMap) || has(s.secret) || has(s.downwardAPI) || has(s.clusterTrustBundle)))
      reason: Forbidden
      message: >-
        Tenon's pods may hold no API token: automountServiceAccountToken must be false, and a projected
        volume may have only configMap, secret, downwardAPI and clusterTrustBundle sources
    - expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false) &&
        variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
      reason: Forbidden
      message: Tenon's pods may use only their own namespaces and ports, not the host's
    - expression: >-
        variables.volumes.all(v, has(v.emptyDir) || has(v.configMap) || has(v.secret) || has(v.downwardAPI) ||
        has(v.projected) || has(v.persistentVolumeClaim) || has(v.ephemeral) || has(v.csi) || has(dyn(v).image))
      reason: Forbidden
      message: >-
        Tenon's pods may have only emptyDir, configMap, secret, downwardAPI, projected,
        persistentVolumeClaim, ephemeral, csi and image volumes
    - expression: >-
        variables.containers.all(c, !c.?securityContext.?privileged.orValue(false) &&
        c.?securityContext.?capabilities.?add.orValue([]).all(name, name in [
        'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE',
        'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']))
      reason: Forbidden
      message: >-
        Tenon's pods may have only unprivileged containers, which add no capability beyond those of the
        baseline Pod Security level

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-pod-updates" "group" "" "resource" "pods" "operations" "UPDATE") }}
  validations:
    - expression: oldObject.metadata.?labels[?'tenon.dev/instance'].hasValue()
      reason: Forbidden
      message: Tenon may change only pods with the label tenon.dev/instance
    - expression: >-
        object.spec == oldObject.spec &&
        {{- include "tenon.keepsMetadata" . | nindent 8 }}
      reason: Forbidden
      message: Tenon may change only a pod's labels

{{- /* Anyone in the tenant can take the label off one of Tenon's pods, but nobody can change its account. */}}
{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-pod-deletion" "group" "" "resource" "pods" "operations" "DELETE") }}
  validations:
    - expression: >-
        oldObject.metadata.?labels[?'tenon.dev/instance'].hasValue() ||
        oldObject.spec.?serviceAccountName.orValue('') in {{ $accounts }}
      reason: Forbidden
      message: >-
        Tenon may delete only pods that have the label tenon.dev/instance, or run as fission-fetcher or
        fission-builder
{{- end }}
