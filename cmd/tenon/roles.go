package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/app/cluster"
)

const forwardUsage = "where kubectl port-forward arrives; whoever reaches it is the operator"

// newRoleCommand returns the command of one of a cluster's roles, with the flags that all roles have.
func newRoleCommand(
	name, short string, common *cluster.Common, run func(context.Context) error,
) (*cobra.Command, *flags) {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	f := newFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.apply(); err != nil {
			return err
		}
		common.Namespace = os.Getenv("POD_NAMESPACE")
		common.Pod = os.Getenv("POD_NAME")
		return run(cmd.Context())
	}
	f.StringVar(&common.AdminAddr, "admin-addr", ":9090", "the address of status and metrics")
	f.StringVar(&common.CredentialsDir, "credentials-dir", "/var/run/tenon",
		"where the role's certificate, the token and the key are")
	f.log(&common.Log)
	return cmd, f
}

func newRouterCommand() *cobra.Command {
	cfg := &cluster.Router{}
	cmd, f := newRoleCommand("router", "Take calls to the functions of a cluster", &cfg.Common, cfg.Run)
	f.StringVar(&cfg.RouterAddr, "router-addr", ":8888", "the address of the public routes")
	f.StringVar(&cfg.ForwardAddr, "forward-addr", "127.0.0.1:8889", forwardUsage)
	f.StringVar(&cfg.ListenAddr, "listen-addr", ":8443", "where consoles and controllers connect")
	f.StringVar(&cfg.ControllerAddr, "controller-addr", "tenon-controller:8443", "where the controllers are")
	f.domain(&cfg.Domain, domainRequired)
	f.listed(&cfg.Policy)
	f.plans(&cfg.Policy, new(time.Duration))
	f.StringVar(&cfg.StreamAddr, "stream-addr", "storagesvc:4222", "where storage's JetStream is")
	f.streams(&cfg.Streams)
	f.calls(&cfg.QueueDepth, &cfg.Settings)
	f.StringVar(&cfg.Settings.PublicURL, "router-url", "",
		"where the public reaches the router, as the console is told")
	f.identity(&cfg.Identity)
	f.StringSliceVar(&cfg.Trusted, "trusted-namespaces", nil, "namespaces whose pods may call every function by name")
	f.hasWorkers(&cfg.Workers)
	f.shutdown(&cfg.ShutdownDelay, &cfg.ShutdownGrace)
	return cmd
}

func (f *flags) shutdown(delay, grace *time.Duration) {
	f.DurationVar(delay, "shutdown-delay", 5*time.Second, "how long it takes new requests after a signal to stop")
	f.DurationVar(grace, "shutdown-grace", time.Minute, "how long they may go on after that")
}

func newStorageCommand() *cobra.Command {
	cfg := &cluster.Storage{}
	const short = "Keep the archives, logs, usage and stored calls of a cluster"
	cmd, f := newRoleCommand("storage", short, &cfg.Common, cfg.Run)
	f.StringVar(&cfg.DataDir, "data-dir", "/data", "where archives and streams are kept")
	f.StringVar(&cfg.ListenAddr, "listen-addr", ":8443", "where the controller and the console connect")
	f.StringVar(&cfg.StreamAddr, "stream-addr", ":4222", "where they connect to JetStream")
	f.archives(&cfg.Archives)
	f.streams(&cfg.Streams)
	f.logs(&cfg.Logs)
	f.StringVar(&cfg.ForwardAddr, "forward-addr", "127.0.0.1:8000", forwardUsage)
	return cmd
}

func newControllerCommand() *cobra.Command {
	cfg := &cluster.Controller{}
	cmd, f := newRoleCommand("controller", "Run the tenants and pods of a cluster", &cfg.Common, cfg.Run)
	f.StringVar(&cfg.ListenAddr, "listen-addr", ":8443", "where routers connect")
	f.StringVar(&cfg.StorageAddr, "storage-addr", "storagesvc:8443", "where storage is")
	f.StringVar(&cfg.ServiceAddr, "service-addr", ":8444", "where consoles connect")
	f.StringVar(&cfg.StreamAddr, "stream-addr", "storagesvc:4222", "where storage's JetStream is")
	f.StringVar(&cfg.RouterAddr, "router-addr", "tenon-router-calls:8443", "where triggers reach the routers")
	f.StringVar(&cfg.RouterService, "router-service", "router", "the host that functions reach as router.fission")
	f.StringVar(&cfg.IngressClass, "ingress-class", "", "the class of the Ingresses that HTTPTriggers ask for")
	f.StringVar(&cfg.ConsoleHost, "console-host", "", "the console's host, which no tenant's Ingress may have")
	f.StringVar(&cfg.ScratchDir, "scratch-dir", os.TempDir(), "where code is cached")
	f.domain(&cfg.Domain, domainRequired)
	f.tenants(&cfg.Policy)
	f.count(&cfg.MaxInstances, "max-instances", 5000, "the most instances in the cluster, in pods and in workers")
	f.standby(&cfg.Standby, 0)

	f.functionSeries(&cfg.FunctionSeries)
	f.builds(&cfg.Builds)
	f.streams(&cfg.Streams)
	f.logs(&cfg.Logs)
	f.billing(&cfg.Billing)
	f.queues(&cfg.Queues)

	f.pods(&cfg.Pods, &cfg.DNS)
	f.workers(&cfg.Pods, &cfg.Workers)
	return cmd
}

func newConsoleCommand() *cobra.Command {
	cfg := &cluster.Console{}
	const short = "Serve the web console and the tenants' API of a cluster"
	cmd, f := newRoleCommand("console", short, &cfg.Common, cfg.Run)
	f.StringVar(&cfg.ConsoleAddr, "console-addr", ":8080", "the console's address")
	f.StringVar(&cfg.RouterAddr, "router-addr", "tenon-router-calls:8443", "where the routers are")
	f.StringVar(&cfg.ControllerAddr, "controller-addr", "tenon-controller:8444", "where the controllers are")
	f.StringVar(&cfg.StorageAddr, "storage-addr", "storagesvc:8443", "where storage is")
	f.StringVar(&cfg.StreamAddr, "stream-addr", "storagesvc:4222", "where storage's JetStream is")
	f.StringVar(&cfg.ScratchDir, "scratch-dir", os.TempDir(), "where uploads wait")
	f.console(&cfg.Config)
	f.plans(&cfg.Policy, new(time.Duration))
	f.proxies(&cfg.Proxies)
	f.domain(&cfg.Domain, domainRequired)
	f.listed(&cfg.Policy)
	f.size(&cfg.MaxMemory, "max-instance-memory", 4<<30, "the highest memory limit that a function can set")
	f.streams(&cfg.Streams)
	f.logs(&cfg.Logs)
	f.hasWorkers(&cfg.Workers)
	f.shutdown(&cfg.ShutdownDelay, &cfg.ShutdownGrace)
	return cmd
}
