package executor

import (
	"context"
	"net"

	"github.com/tenon-faas/tenon/internal/code"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Backend starts instances.
type Backend interface {
	// FileName returns what code of one file is called in an image's runtime,
	// or why the image cannot be run.
	FileName(image string) (string, error)
	// Start returns a generic instance: its runtime is up, and it has no code.
	// ctx bounds only the start.
	Start(ctx context.Context, t tenant.Tenant, template Template) (Instance, error)
}

// Template is all that is fixed once an instance has started.
type Template struct {
	Image string
	// Memory is the limit in bytes.
	Memory int64
}

// Instance runs at most one function, of the tenant that it was started for.
type Instance interface {
	// Load gives it that function. An error that is an *Error is the function's own.
	Load(ctx context.Context, payload Payload) error
	Dial() (net.Conn, error)
	// Stop returns when the instance is gone. It may be called many times.
	Stop()
	// Done is closed when the instance is gone.
	Done() <-chan struct{}
	// Ending says why, once Done is closed. It is nil if Stop came first.
	Ending() *Error
}

// Payload is what makes a generic instance one function's.
type Payload struct {
	Function   string
	Code       *code.Entry
	Entrypoint string
	Env        map[string]string
	// Files maps absolute paths to contents.
	Files map[string][]byte
}
