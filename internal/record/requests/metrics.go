package requests

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// Metrics is a function's calls in a range.
type Metrics struct {
	Range Range
	Total Counts
	// Periods has every step of the range, the oldest first. The last is under way.
	Periods []Period
}

// NoMetrics returns the metrics of a function that has had no call.
func NoMetrics(r Range, now time.Time) Metrics { return new(series).metrics(r, now) }

// Metrics returns a function's calls in one of the [Ranges]. Any error is an [apierror.Error].
func (s *Store) Metrics(ctx context.Context, key Key, r Range) (Metrics, error) {
	stored, _, err := s.readSeries(ctx, key)
	return stored.metrics(r, time.Now()), unavailable(err)
}

// EachMetrics visits the metrics of each of a tenant's functions that has had a call. Those of a deleted function may
// be among them. Any error is an [apierror.Error].
func (s *Store) EachMetrics(ctx context.Context, tenant types.UID, r Range, visit func(types.UID, Metrics)) error {
	return unavailable(s.metrics.Each(ctx, tenantFilter(tenant), func(m stream.Message) error {
		_, function, _ := strings.Cut(m.Subject, ".")
		stored, _ := decodeSeries(m.Data) // as in readSeries
		visit(types.UID(function), stored.metrics(r, time.Now()))
		return nil
	}))
}

func (s *series) metrics(r Range, now time.Time) Metrics {
	all := Ranges()
	stored := s.byRange[slices.Index(all[:], r)]
	first := now.UTC().Truncate(r.Step).Add(r.Step - r.length())
	m := Metrics{Range: r}
	for step := range r.Steps {
		p := Period{Start: first.Add(time.Duration(step) * r.Step)}
		p.Counts = *stored.at(p.Start)
		m.Total.add(&p.Counts)
		m.Periods = append(m.Periods, p)
	}
	return m
}

// readSeries returns a function's series, and the sequence number of its message or 0. A series that cannot be decoded
// counts as empty, so that the next write replaces it.
func (s *Store) readSeries(ctx context.Context, key Key) (_ series, sequence uint64, err error) {
	m, err := s.metrics.Last(ctx, key.subject())
	if m == nil {
		return series{}, 0, err
	}
	stored, _ := decodeSeries(m.Data)
	return stored, m.Sequence, nil
}

// addMinutes adds counts to a function's series. However often it is called with one id, it adds them once.
func (s *Store) addMinutes(ctx context.Context, key Key, id writeID, minutes periods) error {
	return untilNoConflict(func() error {
		stored, sequence, err := s.readSeries(ctx, key)
		if err != nil || slices.Contains(stored.writes, id) {
			return err
		}
		stored.add(id, minutes, time.Now())
		_, err = s.metrics.Swap(ctx, key.subject(), sequence, stored.encode())
		return err
	})
}
