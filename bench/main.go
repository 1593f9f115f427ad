// Bench drives a running Tenon and prints how it does against its targets.
//
// Where it can be, a target is a ratio to something measured in the same run, so
// that the machine's speed cancels out. It creates and deletes namespaces, labelled as its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// row is one line of the table.
type row struct {
	name, measured, target string
	met                    bool
}

type benchmark struct {
	name string
	run  func(context.Context) ([]row, error)
}

func (p *platform) serveBenchmarks(idle int) []benchmark {
	return []benchmark{
		{"first-call", p.firstCall}, {"active", p.labelToActive},
		{"cold", func(ctx context.Context) ([]row, error) { return p.coldStarts(ctx, 20*time.Millisecond) }},
		{"warm", p.warmCalls}, {"fairness", p.fairness}, {"overhead", p.overhead},
		{"sign-up", p.signUps}, {"update", p.updates}, {"upload", p.uploads},
		{"idle", func(ctx context.Context) ([]row, error) { return p.idleTenants(ctx, idle) }},
		{"pages", p.pages},
	}
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	kubeconfig := flag.String("kubeconfig", os.Getenv("KUBECONFIG"), "reaches Tenon's Kubernetes API")
	routerURL := flag.String("router-url", os.Getenv("TENON_ROUTER_URL"), "Tenon's router")
	adminURL := flag.String("admin-url", os.Getenv("TENON_ADMIN_URL"), "Tenon's admin listener, for its metrics")
	consoleURL := flag.String("console-url", os.Getenv("TENON_CONSOLE_URL"), "Tenon's console, which must take demo logins")
	release := flag.String("cluster", "", "measure the Helm release in this namespace, which needs neither URL")
	only := flag.String("run", "", "run only the benchmarks that match: first-call, active, cold, warm, fairness, overhead, sign-up, update, upload, idle, pages, repair")
	idle := flag.Int("idle-tenants", 1000, "how many idle tenants to compare with 10")
	flag.Parse()
	if *kubeconfig == "" || (*release == "" && (*routerURL == "" || *adminURL == "")) {
		return errors.New("no Tenon to measure; run `source .tenon/env`, or `make bench`, which starts one")
	}
	selected, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	p, err := connect(*kubeconfig, *routerURL, *adminURL)
	if err != nil {
		return err
	}

	p.consoleURL = *consoleURL
	benchmarks := p.serveBenchmarks(*idle)
	if *release != "" {
		benchmarks = p.clusterBenchmarks()
		if err := p.findRelease(ctx, *release); err != nil {
			return err
		}
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	defer table.Flush()
	_, _ = fmt.Fprintln(table, "BENCHMARK\tMEASURED\tTARGET\tRESULT")
	for _, b := range benchmarks {
		if !selected.MatchString(b.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "running", b.name)
		rows, failure := b.run(ctx)
		if failure = errors.Join(failure, p.cleanUp(context.WithoutCancel(ctx))); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", b.name, failure))
		}
		for _, r := range rows {
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.name, r.measured, r.target, map[bool]string{true: "met", false: "MISSED"}[r.met])
		}
	}
	return err
}
