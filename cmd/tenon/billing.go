package main

import (
	"time"

	"github.com/tenon-faas/tenon/internal/billing"
)

func (f *flags) billing(into *billing.Settings) {
	f.StringArrayVar(&into.URLs, "hook-url", nil, "where usage and lifecycle events go; it may be given several times")
	f.duration(&into.Retention, "usage-retention", 400*24*time.Hour, "how long usage is kept")
}
