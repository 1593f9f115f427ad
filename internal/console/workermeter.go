package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// UsePath is where a controller serves [InstanceMeter] to the consoles. The query's namespace names the tenant.
const UsePath = "/v1/use"

// useTimeout bounds the wait for the leader, without which the rest of a quota is still shown.
const useTimeout = 2 * time.Second

// ServeHTTP answers with what a tenant's instances take.
func (m InstanceMeter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	use, _ := m.Measure(r.Context(), r.URL.Query().Get("namespace")) // which never fails
	_ = json.NewEncoder(w).Encode(use.Used)
}

// WorkerMeter is the [ResourceMeter] of a cluster with workers, whose instances only the leading controller counts.
type WorkerMeter struct {
	Quotas ResourceMeter
	Client *http.Client
	// URL is the leader's.
	URL string
}

// Measure implements [ResourceMeter]. Kubernetes and the leader each refuse by their own count, so it returns the
// higher one. While the leader does not answer, the use is unknown.
func (m WorkerMeter) Measure(ctx context.Context, namespace string) (ResourceUse, error) {
	use, err := m.Quotas.Measure(ctx, namespace)
	if err != nil {
		return use, err
	}
	inQuota := use.Used
	use.Used, _ = m.askLeader(ctx, namespace)
	for name, counted := range use.Used {
		if counted.Cmp(inQuota[name]) < 0 {
			use.Used[name] = inQuota[name]
		}
	}
	return use, nil
}

func (m WorkerMeter) askLeader(ctx context.Context, namespace string) (corev1.ResourceList, error) {
	ctx, cancel := context.WithTimeout(ctx, useTimeout)
	defer cancel()
	target := m.URL + UsePath + "?namespace=" + url.QueryEscape(namespace)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	response, err := m.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the controller answered %s", response.Status)
	}
	var used corev1.ResourceList
	if err := json.NewDecoder(response.Body).Decode(&used); err != nil {
		return nil, err
	}
	return used, nil
}
