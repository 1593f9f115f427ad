package pod

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// A rule checks one value of a user's podspec, and returns what may be used of it.
// Only what a rule returns ever reaches a pod.
type rule func(path string, value any) (any, error)

type (
	fields = map[string]rule
	object = map[string]any
)

func podRule() rule {
	return objectOf(fields{
		"containers":       listOf(containerRule()),
		"imagePullSecrets": anything, "terminationGracePeriodSeconds": anything, "nodeSelector": anything,
		"hostUsers":                 anything,
		"affinity":                  objectOf(fields{"nodeAffinity": anything}),
		"topologySpreadConstraints": anything,
		"tolerations":               listOf(toleration),
		"securityContext":           objectOf(identity(fields{"fsGroup": anything, "supplementalGroups": anything})),
		"volumes": listOf(objectOf(fields{
			"name": anything, "secret": anything, "configMap": anything, "persistentVolumeClaim": anything,
			"emptyDir": objectOf(fields{"medium": oneOf("Memory"), "sizeLimit": quantity}),
		})),
	})
}

func containerRule() rule {
	probe := objectOf(fields{
		"exec": anything, "grpc": anything,
		// A probe may not name a host, since the kubelet would connect to any.
		"httpGet": objectOf(fields{
			"path": anything, "port": anything, "scheme": anything, "httpHeaders": anything,
		}),
		"tcpSocket":           objectOf(fields{"port": anything}),
		"initialDelaySeconds": anything, "timeoutSeconds": anything, "periodSeconds": anything,
		"successThreshold": anything, "failureThreshold": anything,
	})
	return objectOf(fields{
		"name": anything, "image": anything, "imagePullPolicy": anything,
		"command": anything, "args": anything, "workingDir": anything, "envFrom": anything,
		"env": listOf(objectOf(fields{
			"name": anything, "value": anything,
			"valueFrom": objectOf(fields{"secretKeyRef": anything, "configMapKeyRef": anything, "fieldRef": anything}),
		})),
		"resources": resourcesRule(),
		"ports": listOf(objectOf(fields{
			"name": anything, "containerPort": anything, "protocol": oneOf("TCP"),
		})),
		"volumeMounts": listOf(objectOf(fields{
			"name": anything, "mountPath": anything, "subPath": anything, "readOnly": anything,
		})),
		"livenessProbe": probe, "readinessProbe": probe, "startupProbe": probe,
		"terminationMessagePath": ignored, "terminationMessagePolicy": ignored, // as `kubectl get -o yaml` leaves them
		"securityContext": objectOf(identity(fields{
			"readOnlyRootFilesystem": anything, "capabilities": objectOf(fields{"drop": anything}),
		})),
	})
}

// identity adds the fields that a pod's and a container's securityContext share.
func identity(f fields) fields {
	maps.Copy(f, fields{
		"runAsUser": anything, "runAsGroup": anything, "runAsNonRoot": ignored, // it follows from runAsUser
		"seccompProfile": objectOf(fields{"type": oneOf("RuntimeDefault")}),
	})
	return f
}

func resourcesRule() rule { return objectOf(fields{"limits": quantities, "requests": quantities}) }

func anything(_ string, value any) (any, error) { return value, nil }

func ignored(string, any) (any, error) { return nil, nil }

func oneOf(allowed ...string) rule {
	return func(path string, value any) (any, error) {
		if text, _ := value.(string); value != "" && !slices.Contains(allowed, text) {
			return nil, fmt.Errorf("%s can only be %s", path, strings.Join(allowed, " or "))
		}
		return value, nil
	}
}

// objectOf returns the rule for an object with the known fields. An unknown field is an error unless it is empty, as
// those are that Fission's CLI writes; then it is left out.
func objectOf(known fields) rule {
	return func(path string, value any) (any, error) {
		given, ok := value.(object)
		if !ok {
			return nil, fmt.Errorf("%s must be an object", path)
		}
		kept := object{}
		var errs []error
		for _, name := range slices.Sorted(maps.Keys(given)) {
			check, field := known[name], given[name]
			if check == nil && !blank(field) {
				errs = append(errs, fmt.Errorf("%s.%.60s is not allowed; remove it", path, name))
			}
			if check == nil || field == nil {
				continue
			}
			checked, err := check(path+"."+name, field)
			errs = append(errs, err)
			if checked != nil && checked != "" {
				kept[name] = checked
			}
		}
		return kept, errors.Join(errs...)
	}
}

func blank(value any) bool {
	switch v := value.(type) {
	case object:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == nil || value == "" || value == false
}

func listOf(item rule) rule {
	return func(path string, value any) (any, error) {
		given, ok := value.([]any)
		if !ok {
			return nil, fmt.Errorf("%s must be a list", path)
		}
		kept, errs := make([]any, len(given)), make([]error, len(given))
		for i := range given {
			kept[i], errs[i] = item(fmt.Sprintf("%s[%d]", path, i), given[i])
		}
		return kept, errors.Join(errs...)
	}
}

// quantity drops a zero, which Fission takes to mean that none is set.
func quantity(path string, value any) (any, error) {
	raw, _ := json.Marshal(value) // it came from JSON
	q, ok := fissionv1.ParseQuantity(raw)
	if !ok {
		return nil, fmt.Errorf("%s is %.40s; write an amount such as 256Mi or 500m", path, raw)
	}
	if q.IsZero() {
		return nil, nil
	}
	return value, nil
}

func quantities(path string, value any) (any, error) {
	given, _ := value.(object)
	known := fields{}
	for name := range given {
		known[name] = quantity
	}
	return objectOf(known)(path, value)
}

// toleration keeps functions off the nodes that Kubernetes itself sets apart.
func toleration(path string, value any) (any, error) {
	given, _ := value.(object)
	key, _ := given["key"].(string)
	if key == "" || key == "CriticalAddonsOnly" || strings.Contains(key, "kubernetes.io/") {
		return nil, fmt.Errorf("%s.key must name a taint that is not Kubernetes' own", path)
	}
	return value, nil
}

// merge merges over into base as Fission does: lists are appended, and a scalar of over wins.
func merge(base, over object) object {
	for name, value := range over {
		switch earlier := base[name].(type) {
		case object:
			if later, ok := value.(object); ok {
				value = merge(earlier, later)
			}
		case []any:
			if later, ok := value.([]any); ok {
				value = append(earlier, later...)
			}
		}
		base[name] = value
	}
	return base
}
