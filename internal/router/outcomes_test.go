package router

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/router/route"
)

type lastOutcome string

func (l *lastOutcome) Count(_, _, _ string, failed bool) {
	*l = map[bool]lastOutcome{false: "succeeded", true: "failed"}[failed]
}

func TestWhichCallsCountAgainstAFunction(t *testing.T) {
	weighted := &route.Route{Targets: make([]route.Target, 2)}
	for name, test := range map[string]struct {
		call call
		want lastOutcome
	}{
		"an answer":              {call{route: weighted, status: 302}, "succeeded"},
		"its own 404":            {call{route: weighted, status: 404}, ""},
		"its own 429":            {call{route: weighted, status: 429}, ""},
		"its own 500":            {call{route: weighted, status: 500}, "failed"},
		"a body broken off":      {call{route: weighted, status: 200, bill: bill{failed: true}}, "failed"},
		"no load":                {call{route: weighted, status: 500, cause: &executor.Error{}}, "failed"},
		"no instance in time":    {call{route: weighted, status: 503, cause: executor.ErrNoRoom}, "failed"},
		"a timeout":              {call{route: weighted, status: 504, cause: os.ErrDeadlineExceeded}, "failed"},
		"a timeout in an upload": {call{route: weighted, status: 504, cause: os.ErrDeadlineExceeded, upload: &upload{}}, ""},
		"its queue is full":      {call{route: weighted, status: 429, cause: executor.ErrQueueFull}, "failed"},
		"the tenant's rate":      {call{route: weighted, status: 429, cause: later("%d", 1)}, ""},
		"the tenant's quota":     {call{route: weighted, status: 429, cause: fmt.Errorf("%w: pods", executor.ErrQuota)}, ""},
		"a tenant that failed":   {call{route: weighted, status: 503, cause: executor.ErrTenant}, ""},
		"a slow caller":          {call{route: weighted, status: 408, cause: errSlowBody}, ""},
		"a caller that left":     {call{route: weighted, status: statusCallerGone, cause: context.Canceled}, ""},
		"a call by name":         {call{status: 500}, ""},
		"a plain route":          {call{route: &route.Route{Targets: make([]route.Target, 1)}, status: 500}, ""},
	} {
		var got lastOutcome
		test.call.router = &Router{opts: Options{Outcomes: &got}}
		if test.call.tally(); got != test.want {
			t.Errorf("%s: counted as %q, want %q", name, got, test.want)
		}
	}
}
