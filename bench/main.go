// Bench drives a Tenon, or any Fission, and prints how it does against Tenon's targets.
//
// Wherever possible, a target is a ratio to something measured in the same run, so that the machine's speed
// cancels out. Bench creates namespaces, labels them as its own, and deletes only those.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

type benchmark struct {
	name string
	run  func(context.Context) ([]row, error)
}

// options are the flags.
type options struct {
	kubeconfig, routerURL, adminURL, consoleURL string
	release, namespace, nodeImage               string
	only, table                                 string
	roles, chart, values                        string
	tenants, idleTenants                        int
	keep, print                                 bool
	traffic                                     trafficOptions
	instances                                   instanceOptions
	wake                                        wakeOptions
}

func parseFlags() *options {
	o := &options{}
	flag.StringVar(&o.kubeconfig, "kubeconfig", os.Getenv("KUBECONFIG"), "reaches the Kubernetes API")
	flag.StringVar(&o.routerURL, "router-url", os.Getenv("TENON_ROUTER_URL"), "the router")
	flag.StringVar(&o.adminURL, "admin-url", os.Getenv("TENON_ADMIN_URL"),
		"the admin listener of tenon serve; without it the platform may be any Fission")
	flag.StringVar(&o.consoleURL, "console-url", os.Getenv("TENON_CONSOLE_URL"),
		"Tenon's console, which must take demo logins")
	flag.StringVar(&o.release, "cluster", "", "measure the Helm release in this namespace, which needs no URL")
	flag.StringVar(&o.roles, "roles", "", "start this tenon as the roles of a cluster that has none, with what the "+
		"chart gives them; needs helm, and no node")
	flag.StringVar(&o.chart, "chart", "charts/tenon", "the chart for -roles")
	flag.StringVar(&o.values, "values", "", "its values, as for helm --set-string")
	flag.StringVar(&o.namespace, "namespace", "",
		"work in this namespace and make none, for a Fission that serves a fixed list")
	flag.StringVar(&o.nodeImage, "node-image", "", "the image of the Node.js environments (default Fission's)")
	flag.StringVar(&o.only, "run", "", "run only the benchmarks whose names match this regular expression")
	flag.StringVar(&o.table, "table", "", "add the rows to this file, and print those of earlier runs too")
	flag.IntVar(&o.tenants, "tenants", 10_000, "how many tenants the benchmark scale compares with 10")
	flag.IntVar(&o.idleTenants, "idle-tenants", 1000, "how many tenants the benchmark idle compares with 10")
	flag.BoolVar(&o.keep, "keep", false, "leave what the last benchmark has made, for a platform that is thrown away")
	flag.BoolVar(&o.print, "print", false, "measure nothing, and print the rows of -table")
	o.traffic.register(flag.CommandLine)
	o.instances.register(flag.CommandLine)
	o.wake.register(flag.CommandLine)
	flag.Parse()
	return o
}

func (p *platform) benchmarks(o *options) []benchmark {
	var all []benchmark
	switch p.kind {
	case serve:
		all = append(p.instanceBenchmarks(o.instances), p.serveBenchmarks(o.idleTenants)...)
	case release:
		all = p.clusterBenchmarks()
	}
	all = append(all, p.trafficBenchmarks(o)...)
	// These create thousands of namespaces, so they run only when a flag asks for them.
	if (p.kind == serve || p.kind == release) && o.only != "" {
		all = append(all, p.wakeBenchmarks(o.wake)...)
	}
	if p.kind == roles || o.only != "" {
		all = append(all, benchmark{
			"scale", func(ctx context.Context) ([]row, error) { return p.scale(ctx, o.tenants) },
		})
	}
	return all
}

func (p *platform) serveBenchmarks(idle int) []benchmark {
	return []benchmark{
		{"first-call", p.firstCall}, {"active", p.labelToActive},
		{"warm", p.warmCalls}, {"requests", p.browserMix}, {"fairness", p.fairness}, {"overhead", p.overhead},
		{"update", p.updates}, {"apply", p.secondApply},
		{"upload", p.uploads}, {"crowded", p.crowdedTenant}, {"greedy", p.greedyClients},
		{"idle", func(ctx context.Context) ([]row, error) { return p.idleTenants(ctx, idle) }},
		{"pages", p.pages},
	}
}

func main() {
	if err := run(parseFlags()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o *options) (err error) {
	results, err := openTable(o.table)
	if err != nil {
		return err
	} else if o.print {
		return results.print(os.Stdout)
	}
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(ctx, stop)() // a second signal ends the clean-up too
	p, err := find(ctx, o)
	if err != nil {
		return err
	}
	p.results = results
	if o.roles != "" {
		stopRoles, startErr := p.startRoles(ctx, o)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stopRoles()) }()
	}
	picked, err := pick(p.benchmarks(o), o.only)
	if err != nil {
		return err
	}
	for i, b := range picked {
		if ctx.Err() != nil {
			break
		}
		err = errors.Join(err, p.results.measure(b.name, func() ([]row, error) { return b.run(ctx) }))
		if !o.keep || i < len(picked)-1 {
			err = errors.Join(err, p.cleanUp(context.WithoutCancel(ctx)))
		}
	}
	return errors.Join(err, p.results.print(os.Stdout))
}

// find connects to the platform that the flags describe.
func find(ctx context.Context, o *options) (*platform, error) {
	if o.kubeconfig == "" || o.release == "" && o.roles == "" && o.routerURL == "" {
		return nil, errors.New("nothing to measure; give -kubeconfig and -router-url, or run `source .tenon/env`, " +
			"or `make bench`, which starts a Tenon")
	}
	p, err := connect(o.kubeconfig)
	if err != nil {
		return nil, err
	}
	p.routerURL = strings.TrimSuffix(o.routerURL, "/")
	p.consoleURL = o.consoleURL
	p.adminToken = os.Getenv("TENON_ADMIN_TOKEN")
	p.fixed, p.nodeImage = o.namespace, o.nodeImage
	switch {
	case o.release != "":
		p.kind, err = release, p.findRelease(ctx, o.release)
	case o.adminURL != "":
		p.kind = serve
		p.adminURLs = []string{o.adminURL}
	default:
		p.kind = foreign
	}
	return p, err
}

func pick(all []benchmark, only string) ([]benchmark, error) {
	selected, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var names []string
	for _, b := range all {
		names = append(names, b.name)
	}
	if !slices.ContainsFunc(names, selected.MatchString) {
		return nil, fmt.Errorf("-run %q matches none of this platform's benchmarks: %s",
			only, strings.Join(names, ", "))
	}
	return slices.DeleteFunc(all, func(b benchmark) bool { return !selected.MatchString(b.name) }), nil
}
