package output

import (
	"context"
	"log/slog"

	"github.com/tenon-faas/tenon/internal/base/fair"
)

const (
	// A tenant may cause messageRate bytes a second of each kind of message, in bursts of messageBurst bytes.
	messageRate, messageBurst = 8 << 10, 512 << 10
	// recordBytes is the size that is charged for a record, in addition to the values of its attributes.
	recordBytes = 200
	// tenantKey is the attribute that names a record's tenant.
	tenantKey = "namespace"
)

// Throttle is a [slog.Handler] that bounds how much each tenant can make a process log. Records that name no tenant,
// which strangers can cause too, count as those of one more tenant. Each kind of message has a budget of its own, so a
// flood of one kind hides no other. The next record that passes says how many were dropped.
type Throttle struct {
	next slog.Handler
	// budgets are counted in bytes, and shared with every handler that is derived from this one.
	budgets *fair.Buckets[budgetKey]
	// tenant is set if the logger already has the attribute tenantKey.
	tenant string
}

type budgetKey struct{ tenant, message string }

// NewThrottle returns a handler that passes to next the records that are within their budget.
func NewThrottle(next slog.Handler) *Throttle {
	return &Throttle{next: next, budgets: &fair.Buckets[budgetKey]{}}
}

// Enabled implements [slog.Handler].
func (t *Throttle) Enabled(ctx context.Context, level slog.Level) bool {
	return t.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (t *Throttle) WithAttrs(attrs []slog.Attr) slog.Handler {
	child := &Throttle{next: t.next.WithAttrs(attrs), budgets: t.budgets, tenant: t.tenant}
	for _, attr := range attrs {
		if attr.Key == tenantKey {
			child.tenant = attr.Value.String()
		}
	}
	return child
}

// WithGroup implements [slog.Handler].
func (t *Throttle) WithGroup(name string) slog.Handler {
	return &Throttle{next: t.next.WithGroup(name), budgets: t.budgets, tenant: t.tenant}
}

// Handle implements [slog.Handler].
func (t *Throttle) Handle(ctx context.Context, record slog.Record) error {
	tenant := t.tenant
	size := recordBytes
	record.Attrs(func(attr slog.Attr) bool {
		value := attr.Value.String()
		if attr.Key == tenantKey {
			tenant = value
		}
		size += escapedSize(value)
		return true
	})
	rate := fair.Rate{PerSecond: messageRate, Burst: messageBurst}
	decision := t.budgets.Take(budgetKey{tenant, record.Message}, rate, size, 0)
	if !decision.Allowed {
		return nil
	}
	if decision.RefusedBefore > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int("dropped_before", decision.RefusedBefore))
	}
	return t.next.Handle(ctx, record)
}

// escapedSize returns the most bytes that a text takes in the log, where any but plain ASCII can become \u0000.
func escapedSize(text string) int {
	size := 0
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			size += len(`\u0000`)
		} else {
			size++
		}
	}
	return size
}
