package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/app/cluster"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const forwardUsage = "where kubectl port-forward arrives; whoever reaches it is the operator"

func newRoleCommand(name, short string, common *cluster.Common, run func(context.Context) error) (*cobra.Command, *flags) {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs}
	f := newFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.apply(); err != nil {
			return err
		}
		common.Namespace, common.Pod = os.Getenv("POD_NAMESPACE"), os.Getenv("POD_NAME")
		return run(cmd.Context())
	}
	f.StringVar(&common.AdminAddr, "admin-addr", ":9090", "the address of status and metrics")
	f.StringVar(&common.CredentialsDir, "credentials-dir", "/var/run/tenon", "where the role's certificate, the token and the key are")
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
	f.domain(&cfg.Domain)
	f.listed(&cfg.Policy)
	f.plans(&cfg.Policy, new(time.Duration))
	f.StringVar(&cfg.StreamAddr, "stream-addr", "storagesvc:4222", "where storage's JetStream is")
	f.streams(&cfg.Streams)
	f.calls(&cfg.QueueDepth, &cfg.Settings)
	f.StringVar(&cfg.Settings.PublicURL, "router-url", "", "where the public reaches the router, as the console is told")
	f.identity(&cfg.Identity)
	f.StringSliceVar(&cfg.Trusted, "trusted-namespaces", nil, "namespaces whose pods may call every function by name")
	f.shutdown(&cfg.ShutdownDelay, &cfg.ShutdownGrace)
	return cmd
}

func (f *flags) shutdown(delay, grace *time.Duration) {
	f.DurationVar(delay, "shutdown-delay", 5*time.Second, "how long it takes new requests after a signal to stop")
	f.DurationVar(grace, "shutdown-grace", time.Minute, "how long they may go on after that")
}

func newStorageCommand() *cobra.Command {
	cfg := &cluster.Storage{}
	cmd, f := newRoleCommand("storage", "Keep the archives, logs, usage and stored calls of a cluster", &cfg.Common, cfg.Run)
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
	f.domain(&cfg.Domain)
	f.tenants(&cfg.Policy)
	f.count(&cfg.MaxInstances, "max-instances", 5000, "the most function pods in the cluster")
	f.standby(&cfg.Standby, 0)

	f.functionSeries(&cfg.FunctionSeries)
	f.builds(&cfg.Builds)
	f.streams(&cfg.Streams)
	f.logs(&cfg.Logs)
	f.billing(&cfg.Billing)
	f.queues(&cfg.Queues)

	pods := &cfg.Pods
	f.instances(&pods.Memory, &pods.Disk)
	cpu := f.String("instance-cpu", "10m", "a container's CPU request, where its objects set none")
	f.StringVar(&pods.AgentImage, "agent-image", "", "Tenon's own image")
	python := f.String("python-image", "python:3.13-slim", "the image of the built-in Python runtime")
	nodeJS := f.String("nodejs-image", "node:22-slim", "the image of the built-in Node.js runtime")
	golang := f.String("go-image", "golang:1.26", "the image that Go functions are compiled in")
	php := f.String("php-image", "php:8.4-cli", "the image of the built-in PHP runtime")
	ruby := f.String("ruby-image", "ruby:3.4-slim", "the image of the built-in Ruby runtime")
	f.StringVar(&pods.ComposerImage, "composer-image", "composer:2", "the image that a composer.json is installed in")
	f.BoolVar(&pods.ForFissionImages, "builtin-for-fission-images", false, "run the built-in runtimes in place of Fission's images for their languages")
	pull := cli.NewChoice(string(corev1.PullIfNotPresent), string(corev1.PullAlways), string(corev1.PullNever))
	f.Var(pull, "image-pull-policy", "that of functions' images")
	f.StringSliceVar(&pods.PullSecrets, "image-pull-secrets", nil, "pull Secrets for every pod, by their name in each tenant")
	f.StringVar(&pods.RuntimeClass, "runtime-class", "", "the RuntimeClass of every pod, such as gVisor's or Kata's")
	dns := f.StringSlice("dns-cidrs", nil, "DNS servers that functions may ask, beside those in kube-system")
	f.check(func() (err error) {
		pods.Images = map[runtimes.Language]string{runtimes.Python: *python, runtimes.NodeJS: *nodeJS, runtimes.Go: *golang, runtimes.PHP: *php, runtimes.Ruby: *ruby}
		if pods.PullPolicy = corev1.PullPolicy(pull.Value); pods.AgentImage == "" {
			return errors.New("--agent-image must name Tenon's own image")
		}
		if pods.CPU, err = resource.ParseQuantity(*cpu); err != nil {
			return fmt.Errorf("--instance-cpu is %q; write an amount such as 10m", *cpu)
		}
		for _, text := range *dns {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return fmt.Errorf("--dns-cidrs holds %q; write ranges such as 169.254.20.10/32", text)
			}
			cfg.DNS = append(cfg.DNS, prefix.Masked())
		}
		return nil
	})
	return cmd
}
