package main

import (
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// listed reads the namespaces that are tenants without a label from the environment.
func (f *flags) listed(into *tenant.Policy) {
	f.check(func() (err error) {
		into.Listed, err = tenant.ParseListed(os.LookupEnv(tenant.NamespacesVariable))
		return err
	})
}

// plans sets the built-in plans, with the quotas that the environment gives. poolIdle is read after parsing.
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
	f.BoolVar(&into.AcceptEnabledLabel, "accept-enabled-label", false,
		"let "+tenant.EnabledLabel+"=true make a tenant too")
	poolIdle := f.Duration("pool-idle", 5*time.Minute,
		"how long an unused environment keeps its pool, where the plan does not say")
	f.plans(into, poolIdle)
	f.listed(into)
	f.check(func() error {
		into.RemovalStrategy = removal.Value
		return nil
	})
}
