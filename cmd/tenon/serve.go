package main

import (
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/serve"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// gcPercent trades memory for calls: every collection also walks the API server's heap.
const gcPercent = 200

func newServeCommand() *cobra.Command {
	cfg := &serve.Config{MaxBody: 32 << 20, DefaultMemory: 256 << 20, MaxMemory: 4 << 30, Disk: 256 << 20}
	removal := cli.NewChoice(tenant.DispatchRemove, tenant.TrackOnly)
	format, level := cli.NewChoice("text", "json"), cli.NewChoice("info", "debug", "warn", "error")
	cmd := &cobra.Command{
		Use: "serve", Short: "Run all of Tenon, with its own Kubernetes API, in this process", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.Policy.Listed, err = tenant.ParseListed(os.LookupEnv(tenant.NamespacesVariable)); err != nil {
				return err
			}
			if cfg.Log, err = newLogger(format.Value, level.Value); err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			cfg.Policy.RemovalStrategy, cfg.Out = removal.Value, cmd.OutOrStdout()
			return serve.Run(cmd.Context(), cfg)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&cfg.DataDir, "data-dir", ".tenon", "where all state is kept")
	f.StringVar(&cfg.CacheDir, "cache-dir", "", "where Go's compiled standard library is kept (default: tenon in the user's cache directory)")
	f.StringVar(&cfg.ConsoleAddr, "console-addr", "127.0.0.1:8080", "the console's address; port 0 picks a free one")
	f.StringVar(&cfg.RouterAddr, "router-addr", "127.0.0.1:8888", "the address of the public routes")
	f.StringVar(&cfg.AdminAddr, "admin-addr", "127.0.0.1:9090", "the address of status, metrics, internal routes and storage")
	f.StringVar(&cfg.KubeAddr, "kube-addr", "127.0.0.1:6443", "the address of the Kubernetes API")
	f.StringVar(&cfg.Domain, "domain", "localhost", "each tenant has the host <namespace>.<domain>")
	f.Var(removal, "removal-strategy", "what becomes of a namespace that loses its label")
	f.BoolVar(&cfg.Policy.AcceptEnabledLabel, "accept-enabled-label", false, "let "+tenant.EnabledLabel+"=true make a tenant too")
	f.DurationVar(&cfg.PoolIdle, "pool-idle", 5*time.Minute, "how long an unused environment keeps its pool")
	f.IntVar(&cfg.MaxInstances, "max-instances", 256, "the most instances on this machine")
	f.IntVar(&cfg.QueueDepth, "queue-depth", 1000, "the most calls that may wait for one function")
	f.Var((*cli.Size)(&cfg.MaxBody), "max-body", "the largest request body")
	f.Var((*cli.Size)(&cfg.DefaultMemory), "instance-memory", "an instance's memory limit, where its objects set none")
	f.Var((*cli.Size)(&cfg.MaxMemory), "max-instance-memory", "the highest memory limit that objects can set")
	f.Var((*cli.Size)(&cfg.Disk), "instance-disk", "the size of an instance's /tmp")
	f.DurationVar(&cfg.ShutdownGrace, "shutdown-grace", 30*time.Second, "how long calls may go on after a signal to stop")
	f.Var(format, "log-format", "the format of the log")
	f.Var(level, "log-level", "the least level that is logged")
	f.BoolVar(&cfg.Example, "example", false, "on a first start, onboard an example tenant and call its function")
	return cmd
}

// newLogger also takes over the log of Kubernetes' libraries, which is shown only for debugging.
func newLogger(format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(levelName)); err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if format == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	libraries := logr.FromSlogHandler(slog.DiscardHandler)
	if level == slog.LevelDebug {
		libraries = logr.FromSlogHandler(handler)
	}
	klog.SetLogger(libraries)
	ctrllog.SetLogger(libraries)
	return slog.New(handler), nil
}
