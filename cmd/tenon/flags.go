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
)

// flags is a command's set of flags. Its methods define the flags that several commands share, each with a check that
// apply runs after parsing.
type flags struct {
	*pflag.FlagSet
	checks []func() error
}

func newFlags(set *pflag.FlagSet) *flags {
	set.SortFlags = false
	return &flags{FlagSet: set}
}

func (f *flags) check(check func() error) { f.checks = append(f.checks, check) }

// apply tunes the garbage collector and runs the checks, some of which also fill in values. It reports every flag that
// is wrong.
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

// count, duration and size each define a flag whose value must be above 0.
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
	f.IntVar(into, "function-series", 20_000,
		"the most sets of labels in the metrics that name functions; 0 leaves those out")
	f.check(func() error {
		if *into < 0 {
			return errors.New("--function-series must be 0 or more")
		}
		return nil
	})
}

// domainRule says whether --domain may be blank.
type domainRule bool

const (
	// domainRequired is for a cluster, whose tenants' URLs are made from the domain.
	domainRequired domainRule = false
	// domainOptional is for `tenon serve`, whose URLs have the router's address.
	domainOptional domainRule = true
)

func (f *flags) domain(into *string, rule domainRule) {
	f.StringVar(into, "domain", "localhost",
		"each tenant has the host <namespace>.<domain>, and each console function one beside it")
	f.check(func() error {
		if *into == "" && rule == domainOptional {
			return nil
		}
		if len(validation.IsDNS1123Subdomain(*into)) > 0 {
			return fmt.Errorf("--domain is %q; write a DNS name in lower case, such as fn.example.com", *into)
		}
		return nil
	})
}

// log defines the flags of the log. It also takes over the log of Kubernetes' libraries, which is shown only at the
// level debug.
func (f *flags) log(into **slog.Logger) {
	format := cli.NewChoice("text", "json")
	levelName := cli.NewChoice("info", "debug", "warn", "error")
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
