package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// flags defines those that several commands share, and checks them once they are parsed.
type flags struct {
	*pflag.FlagSet
	checks []func() error
}

func newFlags(set *pflag.FlagSet) *flags {
	set.SortFlags = false
	return &flags{FlagSet: set}
}

func (f *flags) check(check func() error) { f.checks = append(f.checks, check) }

// apply finishes the values, and reports every one that is wrong.
func (f *flags) apply() error {
	errs := []error{lifecycle.TuneCollector()}
	for _, check := range f.checks {
		errs = append(errs, check())
	}
	return errors.Join(errs...)
}

func positive[N ~int | ~int64](name string, value *N) func() error {
	return func() error {
		if *value <= 0 {
			return fmt.Errorf("--%s must be above 0", name)
		}
		return nil
	}
}

func (f *flags) count(into *int, name string, value int, usage string) {
	f.IntVar(into, name, value, usage)
	f.check(positive(name, into))
}

func (f *flags) duration(into *time.Duration, name string, value time.Duration, usage string) {
	f.DurationVar(into, name, value, usage)
	f.check(positive(name, into))
}

func (f *flags) size(into *int64, name string, value int64, usage string) {
	*into = value
	f.Var((*cli.Size)(into), name, usage)
	f.check(positive(name, into))
}

func (f *flags) functionSeries(into *int) {
	f.IntVar(into, "function-series", 20_000, "the most sets of labels in the metrics that name functions; 0 leaves those out")
	f.check(func() error {
		if *into < 0 {
			return errors.New("--function-series must be 0 or more")
		}
		return nil
	})
}

func (f *flags) domain(into *string) {
	f.StringVar(into, "domain", "localhost", "each tenant has the host <namespace>.<domain>, and each console function one beside it")
	f.check(func() error {
		// tenon serve, which has this flag, can do without a domain, since its URLs have the router's address.
		if *into == "" && f.Lookup("kube-addr") != nil {
			return nil
		}
		if len(validation.IsDNS1123Subdomain(*into)) > 0 {
			return fmt.Errorf("--domain is %q; write a DNS name in lower case, such as fn.example.com", *into)
		}
		return nil
	})
}

func (f *flags) listed(into *tenant.Policy) {
	f.check(func() (err error) {
		into.Listed, err = tenant.ParseListed(os.LookupEnv(tenant.NamespacesVariable))
		return err
	})
}

func (f *flags) plans(into *tenant.Policy, poolIdle *time.Duration) {
	f.check(func() error {
		set := plan.Builtin(*poolIdle)
		err := set.ReadVariables(os.Getenv)
		into.Plans = tenant.NewPlans(set)
		return err
	})
}

func (f *flags) tenants(into *tenant.Policy) {
	removal := cli.NewChoice(tenant.DispatchRemove, tenant.TrackOnly)
	f.Var(removal, "removal-strategy", "what becomes of a namespace that loses its label")
	f.BoolVar(&into.AcceptEnabledLabel, "accept-enabled-label", false, "let "+tenant.EnabledLabel+"=true make a tenant too")
	f.plans(into, f.Duration("pool-idle", 5*time.Minute, "how long an unused environment keeps its pool, where the plan does not say"))
	f.listed(into)
	f.check(func() error {
		into.RemovalStrategy = removal.Value
		return nil
	})
}

func (f *flags) instances(memory *executor.Memory, disk *int64) {
	f.size(&memory.Default, "instance-memory", 256<<20, "an instance's memory limit, where its objects set none")
	f.size(&memory.Max, "max-instance-memory", 4<<30, "the highest memory limit that objects can set")
	f.size(disk, "instance-disk", 256<<20, "the size of an instance's /tmp")
	f.check(func() error {
		if memory.Default > memory.Max {
			return errors.New("--instance-memory is above --max-instance-memory; raise that too")
		}
		return nil
	})
}

// log also takes over the log of Kubernetes' libraries, which is shown only for debugging.
func (f *flags) log(into **slog.Logger) {
	format, levelName := cli.NewChoice("text", "json"), cli.NewChoice("info", "debug", "warn", "error")
	f.Var(format, "log-format", "the format of the log")
	f.Var(levelName, "log-level", "the least level that is logged")
	f.check(func() error {
		var level slog.Level
		if err := level.UnmarshalText([]byte(levelName.Value)); err != nil {
			return err
		}
		options := &slog.HandlerOptions{Level: level}
		var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
		if format.Value == "json" {
			handler = slog.NewJSONHandler(os.Stderr, options)
		}
		libraries := logr.FromSlogHandler(slog.DiscardHandler)
		if level == slog.LevelDebug {
			libraries = logr.FromSlogHandler(handler)
		}
		klog.SetLogger(libraries)
		ctrllog.SetLogger(libraries)
		*into = slog.New(output.NewThrottle(handler))
		return nil
	})
}
