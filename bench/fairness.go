package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// floodRate is 20 times the rate that the plan bench-loud allows.
	floodRate = 5000
	// floodConnections is above that plan's limit on calls in flight, so calls that wait do not slow the flood.
	floodConnections = 700
	coldStarts       = 200
	// The quiet tenant is called every probePause, for at least probeTime.
	probePause, probeTime = 2 * time.Millisecond, 8 * time.Second
)

// fairness times one tenant's calls alone, beside a flood of 404s, beside a tenant that floods,
// and beside a tenant that floods and also asks for cold starts.
func (p *platform) fairness(ctx context.Context) ([]row, error) {
	calm, err := p.busyTenant(ctx, "")
	if err != nil {
		return nil, err
	}
	hot, cold, err := p.loudTenant(ctx, coldStarts)
	if err != nil {
		return nil, err
	}
	if _, _, err := probe(ctx, calm.url, "", probeTime, nothing); err != nil { // warms up the JIT
		return nil, err
	}
	alone, _, aloneErr := probe(ctx, calm.url, "", probeTime, nothing)
	bare, _, bareErr := probe(ctx, calm.url, p.routerURL+"/no-such-route", probeTime, nothing)
	flooded, _, floodedErr := probe(ctx, calm.url, hot, probeTime, nothing)
	startAll := func(ctx context.Context) error { return callAll(ctx, cold) }
	loud, sent, err := probe(ctx, calm.url, hot, probeTime, startAll)
	if err := cmp.Or(aloneErr, bareErr, floodedErr, err); err != nil {
		return nil, err
	}
	limit := max(3*alone.percentile(99), bare.percentile(99))
	target := fmt.Sprintf("≤ 3 × %s alone, or %s beside 404s", ms(alone.percentile(99)), ms(bare.percentile(99)))
	return []row{
		{
			name:     "a tenant beside one that floods",
			measured: fmt.Sprintf("p99 %s, no error", ms(flooded.percentile(99))),
			target:   target,
			met:      flooded.percentile(99) <= limit,
		},
		{
			name: "… and that asks for 200 cold starts too",
			measured: fmt.Sprintf("p99 %s (p50 %s), no error, beside %.0f/s",
				ms(loud.percentile(99)), ms(loud.percentile(50)), sent),
			target: target,
			met:    loud.percentile(99) <= limit,
		},
	}, nil
}

type busyFunction struct{ namespace, url string }

// busyTenant creates a tenant with one instance that takes many calls at once. plan may be blank.
func (p *platform) busyTenant(ctx context.Context, plan string) (busyFunction, error) {
	ns, err := p.tenant(ctx, nodeJS(), 0)
	if err == nil && plan != "" {
		err = p.setLabel(ctx, ns, tenant.PlanLabel, plan)
	}
	if err != nil {
		return busyFunction{}, err
	}
	url, err := p.function(ctx, ns, nodeJS(), "f", fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1})
	if err == nil {
		err = await200(ctx, url)
	}
	return busyFunction{ns.Name, url}, err
}

// loudTenant creates a tenant with one warm function, and n that have never been called.
func (p *platform) loudTenant(ctx context.Context, n int) (hot string, cold []string, err error) {
	loud, err := p.busyTenant(ctx, "bench-loud")
	if err != nil {
		return "", nil, fmt.Errorf("%w; the server needs the plans of bench/plans.yaml", err)
	}
	for i := range n {
		url, err := p.function(ctx, namespaceNamed(loud.namespace), nodeJS(), fmt.Sprint("cold", i),
			fissionv1.FunctionSpec{})
		if err != nil {
			return "", nil, err
		}
		cold = append(cold, url)
	}
	return loud.url, cold, nil
}

// callAll calls every URL at once, and retries the calls that the tenant's limits refuse.
func callAll(ctx context.Context, urls []string) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(urls)}}
	defer client.CloseIdleConnections()
	all, ctx := errgroup.WithContext(ctx)
	for _, url := range urls {
		all.Go(func() error {
			return await(ctx, url, time.Millisecond, func() (bool, error) {
				// Without jitter, a retry could stay in phase with the flood and be refused each time.
				time.Sleep(rand.N(200 * time.Millisecond))
				status, body, err := get(ctx, client, url)
				if err == nil && status != http.StatusOK && status != http.StatusTooManyRequests {
					err = fmt.Errorf("%d %s", status, body)
				}
				return status == http.StatusOK, err
			})
		})
	}
	return all.Wait()
}

func nothing(context.Context) error { return nil }

// probe times calls of the URL probed until least has passed and meanwhile has returned. If flooded is
// set, that URL is called at floodRate. sent is the rate that the flood actually reached.
func probe(
	ctx context.Context, probed, flooded string, least time.Duration, meanwhile func(context.Context) error,
) (took samples, sent float64, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	others, ctx := errgroup.WithContext(ctx)
	var count atomic.Int64
	if flooded != "" {
		flood(ctx, others, flooded, &count)
	}
	var done atomic.Bool
	others.Go(func() error {
		defer done.Store(true)
		return meanwhile(ctx)
	})
	began := time.Now()
	caller, err := dial(probed)
	for ; err == nil && ctx.Err() == nil && (!done.Load() || time.Since(began) < least); time.Sleep(probePause) {
		err = took.time(func() error {
			if status, err := caller.call(); err != nil || status == http.StatusOK {
				return err
			}
			return errors.New("a call of the other tenant failed")
		})
	}
	sent = float64(count.Load()) / time.Since(began).Seconds()
	stop()
	if caller != nil {
		_ = caller.Close()
	}
	return took, sent, cmp.Or(err, others.Wait())
}

// flood sends each request when it is due, on whichever connection is free.
func flood(ctx context.Context, group *errgroup.Group, target string, count *atomic.Int64) {
	due := make(chan struct{})
	for range floodConnections {
		group.Go(func() error {
			caller, err := dial(target)
			if err != nil {
				return err
			}
			context.AfterFunc(ctx, func() { _ = caller.Close() })
			for range due {
				if _, err := caller.call(); err != nil && ctx.Err() == nil {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(due)
		for next := time.Now(); ; next = next.Add(time.Second / floodRate) {
			time.Sleep(time.Until(next))
			select {
			case due <- struct{}{}:
				count.Add(1)
			case <-ctx.Done():
				return nil
			}
		}
	})
}

// caller repeats one GET on one connection. It takes far less CPU than net/http's client.
type caller struct {
	net.Conn
	request []byte
	answers *bufio.Reader
}

func dial(target string) (*caller, error) {
	u, err := url.Parse(target)
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		return nil, err
	}
	return &caller{
		conn,
		fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", u.Path, u.Host),
		bufio.NewReader(conn),
	}, nil
}

func (c *caller) call() (status int, err error) {
	if _, err := c.Write(c.request); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
