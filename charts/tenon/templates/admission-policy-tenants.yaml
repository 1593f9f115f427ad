{{- /*
What a tenant that has rights in its own namespace may not do with them. These policies never
judge the controller, nor, but for the last, anyone who may make the same request in every namespace.
*/}}

{{- /* A policy up to its variables and validations, for the requests that .when picks. */}}
{{- define "tenon.tenantPolicy" }}
{{- include "tenon.admissionHead" . }}
  matchConditions:
    - name: by-a-tenant
      expression: >-
        {{- with .when }}
        ({{ . }}) &&
        {{- end }}
        request.userInfo.username != 'system:serviceaccount:{{ .root.Release.Namespace }}:tenon-controller' &&
        !{'CREATE': ['create'], 'UPDATE': ['update', 'patch'], 'DELETE': ['delete', 'deletecollection']}[request.operation].exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .subresource(has(request.subResource) ? request.subResource : '').check(verb).allowed())
{{- end }}

{{- if .Values.admissionPolicy.enabled }}
{{- /* A request to delete a collection has no name, but each of its objects is judged. */}}
{{- $name := "(request.operation == 'CREATE' ? object : oldObject).metadata.name" }}
{{- /* The controller sets this condition where the plan has quotas or confines egress, or the tenant is suspended. */}}
{{- $confined := "namespaceObject.?status.?conditions.orValue([]).exists(c, c.type == 'tenon.dev/Confined' && c.status == 'True'" }}

{{- /* A write to either subresource can change metadata too. */}}
{{- include "tenon.tenantPolicy" (dict "root" . "name" "tenon-tenant-namespaces" "group" "" "resource" "namespaces, namespaces/status, namespaces/finalize" "operations" "UPDATE, DELETE") }}
  variables:
    {{- include "tenon.changed" "labels" | nindent 4 }}
    {{- include "tenon.changed" "annotations" | nindent 4 }}
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: held
      expression: >-
        oldObject.metadata.?labels[?'managed-by'].orValue('') == 'fission-console' ||
        oldObject.metadata.?labels[?'tenon.dev/plan'].orValue('team') != 'team' ||
        oldObject.metadata.?labels[?'tenon.dev/suspended'].orValue('') == 'true' ||
        oldObject.?status.?conditions.orValue([]).exists(c, c.type in ['tenon.dev/Confined', 'tenon.dev/MonthlyCapReached'] && c.status == 'True')
  validations:
    - expression: >-
        variables.deleting ||
        !variables.labels.exists(name, name in ['tenon.dev/plan', 'tenon.dev/suspended'] || name == 'managed-by' &&
        'fission-console' in [oldObject.metadata.?labels[?name].orValue(''), object.metadata.?labels[?name].orValue('')]) &&
        !variables.annotations.exists(name, name.startsWith('tenon.dev/owner-') || name.startsWith('tenon.dev/imported-'))
      reason: Forbidden
      message: >-
        Only the operator may change the labels tenon.dev/plan, tenon.dev/suspended and managed-by=fission-console,
        or the annotations tenon.dev/owner-* and tenon.dev/imported-*
    - expression: >-
        variables.deleting ||
        object.?status.?conditions.orValue([]).filter(c, c.type.startsWith('tenon.dev/')) ==
        oldObject.?status.?conditions.orValue([]).filter(c, c.type.startsWith('tenon.dev/'))
      reason: Forbidden
      message: Only Tenon and the operator may change the conditions that start with tenon.dev/
    {{- /* A tenant that has left loses its limits, and one that signs up again starts afresh. An owner that is gone deletes it. */}}
    - expression: >-
        !variables.held || !variables.deleting &&
        !variables.labels.exists(name, name in ['fission.io/managed', 'fission.io/enabled'] || name.startsWith('pod-security.kubernetes.io/')) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      reason: Forbidden
      message: >-
        Only the operator may delete this tenant's namespace, or change its owners, its Pod Security
        level or the labels that make it a tenant

{{- include "tenon.tenantPolicy" (dict "root" . "name" "tenon-tenant-limits" "group" "" "resource" "resourcequotas, resourcequotas/status, limitranges" "operations" "CREATE, UPDATE, DELETE"
  "when" (print $name " == 'tenon-plan'")) }}
  validations:
    - expression: "false"
      reason: Forbidden
      message: The ResourceQuota and the LimitRange tenon-plan follow the tenant's plan; ask the operator for another plan

{{- include "tenon.tenantPolicy" (dict "root" . "name" "tenon-tenant-network" "group" "networking.k8s.io" "resource" "networkpolicies" "operations" "CREATE, UPDATE, DELETE") }}
  validations:
    - expression: >-
        !{{ $confined }}) ||
        !({{ $name }} in ['tenon-instances', 'tenon-egress'])
      reason: Forbidden
      message: The NetworkPolicies tenon-instances and tenon-egress follow the tenant's plan; ask the operator for another plan
    {{- /* Policies add up, so any rule for egress could only open more. */}}
    - expression: >-
        !{{ $confined }} && c.reason == 'Network') ||
        request.operation == 'DELETE' || size(object.spec.?egress.orValue([])) == 0 ||
        request.operation == 'UPDATE' && object.spec == oldObject.spec
      reason: Forbidden
      message: The tenant's plan says what its pods may reach, so its own NetworkPolicies may have no egress rule
    - expression: >-
        !{{ $confined }} && c.reason == 'Suspended') ||
        request.operation == 'DELETE' || size(object.spec.?egress.orValue([])) == 0
      reason: Forbidden
      message: The tenant is suspended, so its NetworkPolicies may have no egress rule
    {{- /* Tenon turns that annotation into egress rules, for the pods that the policy then selects. */}}
    - expression: >-
        request.operation == 'DELETE' || !object.metadata.?annotations[?'tenon.dev/suspended-egress'].hasValue() ||
        request.operation == 'UPDATE' && object.spec == oldObject.spec &&
        object.metadata.annotations[?'tenon.dev/suspended-egress'] == oldObject.metadata.?annotations[?'tenon.dev/suspended-egress']
      reason: Forbidden
      message: Only Tenon may write the annotation tenon.dev/suspended-egress, or change a NetworkPolicy that has it

{{- include "tenon.tenantPolicy" (dict "root" . "name" "tenon-tenant-bindings" "group" "rbac.authorization.k8s.io" "resource" "rolebindings" "operations" "CREATE, UPDATE, DELETE"
  "when" (print $name " in ['tenon:controller', 'tenon:console']")) }}
  validations:
    - expression: >-
        !{{ $confined }})
      reason: Forbidden
      message: Tenon needs the RoleBindings tenon:controller and tenon:console to keep the tenant on its plan

{{- include "tenon.tenantPolicy" (dict "root" . "name" "tenon-tenant-pods" "group" "" "resource" "pods, pods/status" "operations" "UPDATE" "label" "tenon.dev/instance"
  "when" "oldObject.metadata.?labels[?'tenon.dev/instance'].hasValue() != object.metadata.?labels[?'tenon.dev/instance'].hasValue()") }}
  validations:
    - expression: >-
        !{{ $confined }})
      reason: Forbidden
      message: The label tenon.dev/instance picks a pod's NetworkPolicy, and cannot be added or removed; delete the pod instead

{{- /* This one judges Kubernetes' own controllers too, since they make the pods of a Deployment or a Job. */}}
{{- include "tenon.admissionHead" (dict "root" . "name" "tenon-suspended-pods" "group" "" "resource" "pods" "operations" "CREATE") }}
    namespaceSelector:
      matchLabels: {tenon.dev/suspended: "true"}
  matchConditions:
    - name: not-by-tenon
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:tenon-controller'
  validations:
    - expression: >-
        !{{ $confined }} && c.reason == 'Suspended')
      reason: Forbidden
      message: The tenant is suspended, and gets no new pod until the operator resumes it
{{- end }}
