// Package cluster wires the four roles of a cluster: `tenon controller`, `router`, `console` and `storage`.
//
// The controller and the console run the parts that package app constructs. This package adds pods as the backend,
// the election of a leader, and mutual TLS between the roles. Each role watches only the kinds that it reads, and
// is not ready until it has its permissions and its caches.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenon-faas/tenon/internal/app"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// minSecretLength is the least length of the tokens and the key.
const minSecretLength = 32

// Common is what every role is given.
type Common struct {
	AdminAddr string
	// CredentialsDir holds ca.crt, tls.crt, tls.key, admin-token and perhaps metrics-token. For the controller and
	// the router it also holds key.
	CredentialsDir string
	// Namespace and Pod are the role's own.
	Namespace, Pod string
	Log            *slog.Logger
}

// process is the state that every role has: its credentials, metrics and readiness.
type process struct {
	*Common
	identity *pki.Identity
	// key is the installation's, from which tenants' tokens and agents' keys derive. It is blank in the console and
	// in storage, which are not given it.
	key           string
	operatorToken string
	// metricsToken is blank if the operator's own Secret has none.
	metricsToken string
	tokens       *auth.Tokens
	metrics      *prometheus.Registry
	ready        readiness
}

// newProcess reads the role's credentials.
func (c *Common) newProcess(role pki.Role) (*process, error) {
	identity, identityErr := pki.Load(c.CredentialsDir, role)
	operatorToken, tokenErr := c.readSecret("admin-token", auth.OperatorPrefix)
	metricsToken, metricsErr := c.readSecret("metrics-token", auth.MetricsPrefix)
	if errors.Is(metricsErr, fs.ErrNotExist) {
		metricsErr = nil
	}
	err := errors.Join(identityErr, tokenErr, metricsErr)
	var key string
	if err == nil && (role == pki.Controller || role == pki.Router) {
		key, err = c.readSecret("key", "")
	}
	if err != nil {
		const hint = "The Helm chart provides the credentials; to run without a cluster, use tenon serve"
		return nil, fmt.Errorf("%w\n%s", err, hint)
	}
	return &process{
		Common: c, identity: identity, key: key, operatorToken: operatorToken, metricsToken: metricsToken,
		tokens: auth.NewTokens(operatorToken, key), metrics: admin.NewRegistry(),
		ready: readiness{waitingFor: "starting"},
	}, nil
}

func (c *Common) readSecret(name, prefix string) (string, error) {
	path := filepath.Join(c.CredentialsDir, name)
	data, err := os.ReadFile(path)
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if err == nil && (len(text) < minSecretLength || !strings.HasPrefix(text, prefix)) {
		err = fmt.Errorf("%s must have at least %d characters, and start with %q", path, minSecretLength, prefix)
	}
	return text, err
}

// withPlans returns what package app needs of the process.
func (p *process) withPlans(plans *tenant.Plans) app.Process {
	return app.Process{Plans: plans, Metrics: p.metrics, Log: p.Log}
}

// apiConfig returns how to reach the Kubernetes API. The client has no rate limit of its own, since the API
// server's priority and fairness do that job better.
func (p *process) apiConfig() (*rest.Config, error) {
	if p.Namespace == "" || p.Pod == "" {
		return nil, errors.New("POD_NAMESPACE and POD_NAME must be set")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")) // with none, the pod's own account
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// poll returns once done is true, or ctx has ended.
func poll(ctx context.Context, every time.Duration, done func() bool) error {
	for !done() {
		if !lifecycle.Sleep(ctx, every) {
			return ctx.Err()
		}
	}
	return nil
}
