// Package serve is `tenon serve`: every role, and the Kubernetes API, in one process.
package serve

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// Config is what the flags of `tenon serve` set.
type Config struct {
	DataDir string
	// CacheDir holds what can be made again and is worth sharing between data
	// directories. Blank means the user's cache directory.
	CacheDir string

	ConsoleAddr, RouterAddr, AdminAddr, KubeAddr string
	Domain                                       string

	Policy   tenant.Policy
	PoolIdle time.Duration

	MaxInstances, QueueDepth                int
	MaxBody, DefaultMemory, MaxMemory, Disk int64
	ShutdownGrace                           time.Duration

	// Example onboards an example tenant and calls it, once for a data directory.
	Example bool
	// Out takes what is meant for a person, and Log the rest.
	Out io.Writer
	Log *slog.Logger
}

func (c *Config) validate() error {
	errs := []error{c.Policy.Validate()}
	if len(validation.IsDNS1123Subdomain(c.Domain)) > 0 {
		errs = append(errs, fmt.Errorf("--domain is %q; write a DNS name in lower case, such as fn.example.com", c.Domain))
	}
	for _, flag := range []struct {
		name  string
		value int64
	}{
		{"--max-instances", int64(c.MaxInstances)}, {"--queue-depth", int64(c.QueueDepth)}, {"--max-body", c.MaxBody},
		{"--instance-memory", c.DefaultMemory}, {"--max-instance-memory", c.MaxMemory}, {"--instance-disk", c.Disk},
	} {
		if flag.value <= 0 {
			errs = append(errs, fmt.Errorf("%s must be above 0", flag.name))
		}
	}
	if c.DefaultMemory > c.MaxMemory {
		errs = append(errs, errors.New("--instance-memory is above --max-instance-memory; raise that too"))
	}
	return errors.Join(errs...)
}
