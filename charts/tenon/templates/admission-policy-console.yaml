{{- /* What RBAC cannot say of the console's writes. admission-policy.yaml has the rest. */}}
{{- if .Values.admissionPolicy.enabled }}

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-namespace-creation" "group" "" "resource" "namespaces" "operations" "CREATE") }}
  validations:
    - expression: >-
        object.metadata.name.matches('^fission-[0-9a-f]{16}$') &&
        object.metadata.?labels[?'managed-by'].orValue('') == 'fission-console' &&
        object.metadata.labels.all(name, name in ['managed-by', 'fission.io/managed', 'kubernetes.io/metadata.name'] ||
        name == 'tenon.dev/suspended' && object.metadata.labels[name] == 'true' ||
        name == 'pod-security.kubernetes.io/enforce' && object.metadata.labels[name] == 'restricted') &&
        object.metadata.?annotations.orValue({}).all(name, name.startsWith('tenon.dev/owner-')) ||
        !object.metadata.name.matches('^(kube|fission)-') && size(object.metadata.?annotations.orValue({})) == 0 &&
        object.metadata.?labels[?'tenon.dev/created-by'].orValue('') == 'operator' &&
        object.metadata.labels[?'pod-security.kubernetes.io/enforce'].orValue('') == 'restricted' &&
        object.metadata.labels.all(name, name in ['tenon.dev/created-by', 'tenon.dev/plan', 'fission.io/managed',
        'pod-security.kubernetes.io/enforce', 'kubernetes.io/metadata.name'])
      reason: Forbidden
      message: >-
        Tenon may create only a namespace named fission- and 16 hex digits, with the console's labels and
        the annotations of its owner, or a restricted one with a plan and the label tenon.dev/created-by=operator

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-namespace-deletion" "group" "" "resource" "namespaces" "operations" "DELETE") }}
  validations:
    - expression: >-
        oldObject.metadata.?labels[?'tenon.dev/created-by'].orValue('') == 'operator' ||
        oldObject.metadata.name.matches('^fission-[0-9a-f]{16}$') && oldObject.metadata.?labels[?'managed-by'].orValue('') == 'fission-console'
      reason: Forbidden
      message: Tenon may delete only a namespace that a console made

{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-namespace-owners" "group" "" "resource" "namespaces" "operations" "UPDATE" "roles" (list "router" "storage" "console")) }}
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        object.metadata.name.matches('^fission-[0-9a-f]{16}$') &&
        oldObject.metadata.?labels[?'managed-by'].orValue('') == 'fission-console' &&
        !('tenon.dev/owner-provider' in variables.before) &&
        variables.before.all(name, name in variables.after) &&
        variables.after.all(name, name.startsWith('tenon.dev/owner-') || name in variables.before && variables.before[name] == variables.after[name]) &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.labels &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
      reason: Forbidden
      message: Tenon may change a namespace only by recording the owner of a console's namespace that has none

{{- /* Kubernetes fills a Secret of another type with a ServiceAccount's token. */}}
{{- include "tenon.admissionPolicy" (dict "root" . "name" "tenon-secrets" "group" "" "resource" "secrets" "operations" "CREATE, UPDATE") }}
  validations:
    - expression: >-
        object.type == 'Opaque' &&
        object.metadata.name == (request.namespace == '{{ include "tenon.workerNamespace" . }}' ? 'tenon-worker' : 'tenon-secrets')
      reason: Forbidden
      message: Tenon may write only the Secret tenon-secrets, or for its workers tenon-worker, of the type Opaque
{{- end }}
