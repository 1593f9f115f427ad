package output

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A tenant may cause this many bytes a second of each kind of message, in bursts of messageBurst.
	messageRate, messageBurst = 8 << 10, 512 << 10
	// recordBytes is what a record counts beside its attributes' values.
	recordBytes = 200
	// tenantKey is the attribute that names a record's tenant.
	tenantKey = "namespace"
	// refillTime is how long an unused budget takes to be as good as new.
	refillTime = messageBurst / messageRate * time.Second
)

// Throttle bounds what each tenant can make a process log. Records that name no tenant, which strangers can cause too,
// count as one more tenant's. Each kind of message has a budget of its own, so a flood of one hides no other. The next
// record that passes says how many were dropped.
type Throttle struct {
	next    slog.Handler
	budgets *budgets
	// tenant is set if the logger has that attribute already.
	tenant string
}

type budgetKey struct{ tenant, message string }

type budget struct {
	limiter *rate.Limiter
	used    time.Time
	dropped int
}

type budgets struct {
	mu    sync.Mutex
	byKey map[budgetKey]*budget
	swept time.Time
}

// NewThrottle returns a handler in front of next.
func NewThrottle(next slog.Handler) *Throttle {
	return &Throttle{next: next, budgets: &budgets{byKey: map[budgetKey]*budget{}}}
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
	tenant, size := t.tenant, recordBytes
	record.Attrs(func(attr slog.Attr) bool {
		value := attr.Value.String()
		if attr.Key == tenantKey {
			tenant = value
		}
		size += escapedSize(value)
		return true
	})
	dropped, allowed := t.budgets.spend(budgetKey{tenant, record.Message}, size)
	if !allowed {
		return nil
	}
	if dropped > 0 {
		record = record.Clone()
		record.AddAttrs(slog.Int("dropped_before", dropped))
	}
	return t.next.Handle(ctx, record)
}

// escapedSize is the most that a text takes in the log, where a byte that is not plain ASCII can become \u0000.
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

// spend returns, if a record may be logged, how many before it could not.
func (b *budgets) spend(key budgetKey, size int) (dropped int, allowed bool) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.byKey[key]
	if own == nil {
		own = &budget{limiter: rate.NewLimiter(messageRate, messageBurst)}
		b.byKey[key] = own
	}
	own.used = now
	if now.Sub(b.swept) > refillTime {
		b.swept = now
		maps.DeleteFunc(b.byKey, func(_ budgetKey, other *budget) bool { return now.Sub(other.used) > refillTime })
	}
	if !own.limiter.AllowN(now, min(size, messageBurst)) {
		own.dropped++
		return 0, false
	}
	dropped, own.dropped = own.dropped, 0
	return dropped, true
}
