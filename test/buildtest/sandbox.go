package buildtest

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/executor/toolchain"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/test/testenv"
)

// Sandboxes runs tasks as `tenon serve` does, for tenants who can connect to nothing.
func Sandboxes(t testing.TB) *process.Tasks {
	t.Helper()
	runner, err := sandbox.NewRunner(t.TempDir(), nil)
	testenv.Must(t, err)
	t.Cleanup(runner.Close)
	if !runner.Isolated() {
		testenv.Missing(t, "user namespaces")
	}
	host, err := runtimes.NewHost(t.TempDir())
	testenv.Must(t, err)
	cache, err := os.UserCacheDir()
	testenv.Must(t, err)
	closed := func(context.Context, string, string) (net.Conn, error) { return nil, egress.ErrRefused }
	return &process.Tasks{
		Runner: runner, Finder: toolchain.NewFinder(host, filepath.Join(cache, "tenon"), slog.New(slog.DiscardHandler)),
		Dialer: func(tenant.Tenant) egress.Dial { return closed },
	}
}
