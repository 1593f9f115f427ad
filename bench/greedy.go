package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	// largeAnswer returns a character that JSON escaping makes six times as long.
	largeAnswer = "def main(event, context):\n    return '<' * (8 << 20)\n"
	manyLines   = "def main(event, context):\n    for _ in range(10000): print('<' * 390)\n    return ''\n"
)

// barrage is many copies of one request to the console.
type barrage struct {
	name, method, path string
	count              int
	// body is sent without its last byte, so that the request never completes.
	body string
	// read is set if the answers are read.
	read bool
	// page is set if path is that of a page, and not of the API.
	page bool
}

// send makes the requests, and keeps their connections open until ctx ends.
func (f barrage) send(ctx context.Context, u *user, open *sync.WaitGroup) error {
	address := strings.TrimPrefix(u.consoleURL, "http://")
	target := "/console/api" + f.path
	credential := "X-Auth-Token: " + u.token
	if f.page {
		cookies, err := u.signInToPages(ctx)
		if err != nil {
			return err
		}
		target = "/console" + f.path
		credential = "Cookie: " + cookies
	}
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n%s\r\nContent-Length: %d\r\n\r\n",
		f.method, target, address, credential, len(f.body))
	request := []byte(head + f.body[:max(len(f.body)-1, 0)])
	for range f.count {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		if !f.read {
			_ = conn.(*net.TCPConn).SetReadBuffer(4 << 10) // otherwise the kernel would buffer much of the response
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		open.Go(func() {
			if _, err := conn.Write(request); err == nil && f.read {
				_, _ = io.Copy(io.Discard, conn)
			}
		})
	}
	return nil
}

// signInToPages signs in as a browser does, and returns the value for the Cookie header.
func (u *user) signInToPages(ctx context.Context) (string, error) {
	form := strings.NewReader(url.Values{"token": {u.token}}.Encode())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.consoleURL+"/console/signin", form)
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var cookies []string
	for _, cookie := range response.Cookies() {
		cookies = append(cookies, cookie.Name+"="+cookie.Value)
	}
	if response.StatusCode != http.StatusSeeOther || len(cookies) == 0 {
		return "", fmt.Errorf("signing in to the pages: %s", response.Status)
	}
	return strings.Join(cookies, "; "), nil
}

// greedyUser returns a user with three functions: with a large response, with large code, and with a long log.
func (p *platform) greedyUser(ctx context.Context) (*user, error) {
	u, err := p.userOn(ctx, "bench-rated")
	functions := map[string]string{
		"answer": largeAnswer,
		"lines":  manyLines,
		"code":   codeReturning(0) + "#" + strings.Repeat("<", 1e6),
	}
	for name, code := range functions {
		if err == nil {
			_, err = u.api(ctx, http.MethodPost, "/functions", map[string]any{
				"name":     name,
				"language": "python",
				"code":     code,
			})
		}
	}
	if err == nil {
		_, err = u.send(ctx, http.MethodGet, "/fn/lines", "", nil)
	}
	return u, err
}

// greedyClients measures what tenants that abuse the console cost the server, and a neighbour.
func (p *platform) greedyClients(ctx context.Context) ([]row, error) {
	const tenants, limit, resident = 3, 150, "process_resident_memory_bytes"
	modest, err := p.userOn(ctx, "bench-rated")
	greedy := make([]*user, tenants)
	for i := 0; i < tenants && err == nil; i++ {
		greedy[i], err = p.greedyUser(ctx)
	}
	if err != nil {
		return nil, err
	}
	before, err := p.metric(ctx, resident)
	if err != nil {
		return nil, err
	}
	var rows []row
	for _, f := range []barrage{
		{name: "6 invokes of 8 MiB", method: "POST", path: "/functions/answer/invoke", count: 6, read: true},
		{name: "20 unread invokes of 8 MiB", method: "POST", path: "/functions/answer/invoke", count: 20},
		{
			name:   "80 unfinished bodies of 6 MB",
			method: "POST",
			path:   "/functions",
			count:  80,
			body:   strings.Repeat(" ", 6e6),
		},
		{name: "300 unread GETs of 1 MB of code", method: "GET", path: "/functions/code", count: 300},
		{name: "10 unread logs of 10,000 lines", method: "GET", path: "/functions/lines/logs?limit=10000", count: 10},
		{name: "100 unread pages with 1 MB of code", method: "GET", path: "/functions/code", count: 100, page: true},
		{
			name:   "300 unfinished sign-ins of 60 KB",
			method: "POST",
			path:   "/auth",
			count:  300,
			body:   strings.Repeat(" ", 60_000),
		},
	} {
		peak, err := p.peakDuring(ctx, f, greedy, modest)
		if err != nil {
			return rows, fmt.Errorf("%s: %w", f.name, err)
		}
		added := (peak - before) / (1 << 20)
		rows = append(rows, row{
			name:     fmt.Sprintf("memory added when %d tenants each send %s", tenants, f.name),
			measured: fmt.Sprintf("%.0f MiB", added),
			target:   fmt.Sprintf("≤ %d MiB", limit),
			met:      added <= limit,
		})
	}
	loops, err := p.updateLoops(ctx, greedy[0], modest)
	return append(rows, loops), err
}

// peakDuring returns the server's highest resident memory under a barrage. It fails if the modest tenant cannot deploy.
func (p *platform) peakDuring(ctx context.Context, f barrage, greedy []*user, modest *user) (peak float64, err error) {
	var open sync.WaitGroup
	defer open.Wait()
	flooding, stop := context.WithCancel(ctx)
	defer stop()
	for _, u := range greedy {
		err = cmp.Or(err, f.send(flooding, u, &open))
	}
	end := time.Now().Add(6 * time.Second)
	for ; err == nil && time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		var now float64
		now, err = p.metric(ctx, "process_resident_memory_bytes")
		peak = max(peak, now)
	}
	return peak, cmp.Or(err, modest.update(ctx, "f", 0))
}

// updateLoops times a neighbour's update while one tenant runs 16 loops of updates that ignore every refusal.
func (p *platform) updateLoops(ctx context.Context, greedy, modest *user) (row, error) {
	const loops, limit = 16, 2.0
	median := func() (_ time.Duration, err error) {
		var all samples
		for version := 0; version < 30 && err == nil; version++ {
			time.Sleep(quiet)
			err = all.time(func() error { return modest.update(ctx, "f", version) })
		}
		return all.percentile(50), err
	}
	alone, err := median()
	var all sync.WaitGroup
	defer all.Wait()
	looping, stop := context.WithCancel(ctx)
	defer stop()
	for range loops {
		all.Go(func() {
			for version := 0; looping.Err() == nil; version++ {
				_ = greedy.update(looping, "f", version)
			}
		})
	}
	time.Sleep(5 * time.Second) // lets the loops use up the rate limit's burst
	beside, besideErr := median()
	ratio := float64(beside) / float64(alone)
	return row{
		name:     "an update beside 16 update loops of another tenant",
		measured: fmt.Sprintf("%.2f × (%s against %s)", ratio, ms(beside), ms(alone)),
		target:   fmt.Sprintf("≤ %.0f ×", limit),
		met:      ratio <= limit,
	}, cmp.Or(err, besideErr)
}
