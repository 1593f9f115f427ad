package host

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// reloadPeriod is how often the mounted Secret is read again.
const reloadPeriod = time.Second

var errNoCredentials = errors.New("waiting for the controller to fill the Secret " + podnames.WorkerSecret)

// credentials are the TLS settings of a worker's port. They follow the mounted Secret, which may be filled late and
// change at any time. A change leaves the open connections as they are.
type credentials struct {
	dir string
	// own carries the key that routers pin.
	own tls.Certificate
	log *slog.Logger
	// current is nil until the Secret has been valid once.
	current atomic.Pointer[tlsSettings]
	// complaint is the last error that has been logged. Only reload uses it.
	complaint string
}

// tlsSettings are those for one content of the Secret.
type tlsSettings struct {
	ca, seed           []byte
	controller, router *tls.Config
}

// run reloads the Secret until ctx ends.
func (c *credentials) run(ctx context.Context) {
	for lifecycle.Sleep(ctx, reloadPeriod) {
		c.reload()
	}
}

// reload keeps the last settings if the Secret is invalid.
func (c *credentials) reload() {
	settings, err := c.read()
	if err == nil {
		c.current.Store(settings)
		c.complaint = ""
	} else if err.Error() != c.complaint {
		c.complaint = err.Error()
		c.log.Warn("the workers' Secret cannot be used; is the controller running with --workers?", "error", err)
	}
}

func (c *credentials) read() (*tlsSettings, error) {
	ca, caErr := os.ReadFile(filepath.Join(c.dir, podnames.WorkerCAKey))
	seed, seedErr := os.ReadFile(filepath.Join(c.dir, podnames.WorkerSeedKey))
	if err := errors.Join(caErr, seedErr); err != nil {
		return nil, err
	}
	if last := c.current.Load(); last != nil && bytes.Equal(ca, last.ca) && bytes.Equal(seed, last.seed) {
		return last, nil
	}
	shared, err := pki.SelfSigned(seed)
	if err != nil {
		return nil, err
	}
	forController, err := pki.New(shared, ca)
	if err != nil {
		return nil, err
	}
	forRouters, err := pki.New(c.own, ca)
	if err != nil {
		return nil, err
	}
	return &tlsSettings{
		ca: ca, seed: seed,
		controller: forController.Server(wire.Protocol, pki.Controller),
		router:     forRouters.Server(link.Protocol, pki.Router),
	}, nil
}

// forClient picks the settings by the protocol that a client asks for. Each protocol admits only its own role.
func (c *credentials) forClient(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	settings := c.current.Load()
	switch {
	case settings == nil:
		return nil, errNoCredentials
	case slices.Contains(hello.SupportedProtos, wire.Protocol):
		return settings.controller, nil
	}
	return settings.router, nil
}
