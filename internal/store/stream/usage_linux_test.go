package stream_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

type noPlans struct{}

func (noPlans) All() plan.Set { return nil }

func TestUsageOutlastsAJam(t *testing.T) {
	testenv.OnOwnDisk(t, 128, func(disk string) {
		conn, outage := stream.Jammable(t, disk)
		meter := usage.NewMeter(usage.MeterOptions{
			Streams: conn, Plans: noPlans{}, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler),
		})
		defer lifecycle.Start(t.Context(), meter.Run)()
		var calls int64
		call := func() {
			calls++
			meter.Record(usage.Call{Tenant: "a", TenantUID: "uid", Function: "f", End: time.Now()})
		}
		query := usage.Query{From: time.Unix(0, 0), To: usage.MonthOf(time.Now()).AddDate(1, 0, 0)}
		allAreStored := func() error {
			report, err := usage.NewReader(conn).Read(t.Context(), query)
			if err == nil && report.Total.Calls != calls {
				err = fmt.Errorf("%d of %d calls are stored", report.Total.Calls, calls)
			}
			return err
		}

		call()
		testenv.Eventually(t, allAreStored)
		outage(call)
		testenv.Eventually(t, allAreStored)
	})
}
