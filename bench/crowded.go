package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// userOn returns a new user with the function f, once the given plan applies to that user.
func (p *platform) userOn(ctx context.Context, plan string) (*user, error) {
	u, err := p.newUser(ctx)
	if err := cmp.Or(err, u.markForCleanUp(ctx)); err != nil {
		return nil, err
	}
	if err := p.setLabel(ctx, namespaceNamed(u.namespace), tenant.PlanLabel, plan); err != nil {
		return nil, err
	}
	return u, await(ctx, "the plan "+plan, 10*time.Millisecond, func() (bool, error) {
		quota, err := u.api(ctx, http.MethodGet, "/quota", nil)
		return strings.Contains(quota, `"plan":"`+plan+`"`), err
	})
}

func (u *user) create(ctx context.Context, name string) error {
	_, err := u.api(ctx, http.MethodPost, "/functions", map[string]any{
		"name":     name,
		"language": "python",
		"code":     codeReturning(0),
	})
	return err
}

func (u *user) update(ctx context.Context, name string, version int) error {
	_, err := u.api(ctx, http.MethodPut, "/functions/"+name+"/code", map[string]any{"code": codeReturning(version)})
	return err
}

// crowdedUser is a tenant with a given number of functions, and the measured cost of its changes.
type crowdedUser struct {
	*user
	functions                 int
	creates, updates, deletes samples
	// cpu is the server's CPU time in seconds, including the background work that follows each change.
	cpu float64
}

func (c *crowdedUser) fill(ctx context.Context) error {
	made, making := errgroup.WithContext(ctx)
	made.SetLimit(4)
	for i := 1; i < c.functions; i++ {
		made.Go(func() error { return c.create(making, fmt.Sprint("filler-", i)) })
	}
	return made.Wait()
}

// change creates, updates and deletes one function, several times over.
func (c *crowdedUser) change(ctx context.Context) error {
	const times, name, cpuSeconds = 10, "probe", "process_cpu_seconds_total"
	before, err := c.metric(ctx, cpuSeconds)
	for i := 0; i < times && err == nil; i++ {
		err = cmp.Or(
			c.creates.time(func() error { return c.create(ctx, name) }),
			c.updates.time(func() error { return c.update(ctx, name, 1) }),
			c.deletes.time(func() error {
				_, err := c.api(ctx, http.MethodDelete, "/functions/"+name, nil)
				return err
			}),
		)
	}
	time.Sleep(4 * quiet)
	after, afterErr := c.metric(ctx, cpuSeconds)
	c.cpu += after - before
	return cmp.Or(err, afterErr)
}

// crowdedTenant compares a change of one function in a tenant that has 2,000 with the same in one that has 20.
func (p *platform) crowdedTenant(ctx context.Context) ([]row, error) {
	const rounds, limit = 10, 1.5
	few := &crowdedUser{functions: 20}
	many := &crowdedUser{functions: 2000}
	for _, c := range []*crowdedUser{few, many} {
		var err error
		c.user, err = p.userOn(ctx, "bench-crowded")
		if err == nil {
			err = c.fill(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	time.Sleep(10 * quiet)
	for range rounds { // alternately, so that other load on the machine affects both
		if err := cmp.Or(few.change(ctx), many.change(ctx)); err != nil {
			return nil, err
		}
	}
	compare := func(what string, small, large time.Duration) row {
		ratio := float64(large) / float64(small)
		return row{
			name:     what + ", at 2,000 functions against 20",
			measured: fmt.Sprintf("%.2f × (%s against %s)", ratio, ms(large), ms(small)),
			target:   fmt.Sprintf("≤ %.1f ×", limit),
			met:      ratio <= limit,
		}
	}
	cpuEach := func(c *crowdedUser) time.Duration {
		return time.Duration(c.cpu*float64(time.Second)) / time.Duration(3*len(c.creates))
	}
	return []row{
		compare("p50 of a create", few.creates.percentile(50), many.creates.percentile(50)),
		compare("p50 of an update", few.updates.percentile(50), many.updates.percentile(50)),
		compare("p50 of a delete", few.deletes.percentile(50), many.deletes.percentile(50)),
		compare("the server's CPU for a change", cpuEach(few), cpuEach(many)),
	}, nil
}
