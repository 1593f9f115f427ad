package main

import (
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

func (f *flags) billing(into *billing.Settings) {
	f.duration(&into.Retention, "usage-retention", usage.DefaultLimits().Retention, "how long usage is kept")
	f.size(&into.Size, "usage-total", usage.DefaultLimits().Size, "how much usage is kept")
	f.duration(&into.Period, "usage-period", time.Minute, "how often usage is booked, and sent to the hooks")
	f.StringArrayVar(&into.URLs, "hook-url", nil, "where usage and lifecycle events go; it may be given several times")
	f.StringVar(&into.SecretFile, "hook-secret-file", "", "the file of the secrets that sign them (default $"+billing.SecretVariable+")")
	f.size(&into.Backlog, "hook-backlog", 1<<30, "how much of them may wait for a receiver")
	f.check(func() error {
		into.Secret = os.Getenv(billing.SecretVariable)
		return into.Check()
	})
}
