package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

//go:embed requests.lua
var browserMixScript []byte

const (
	browserMixRounds = 11
	// browserMixFunction answers a HEAD with 204, since wrk would wait for the body of a 200.
	browserMixFunction = `module.exports = async ({ request }) =>
	request.method === "HEAD" ? { status: 204 } : { status: 200, body: "hello" };`
)

// browserMix calls one warm instance with requests as browsers send them through an ingress: many headers, HEADs,
// large cookies and bodies. A bare GET flatters whatever is tuned for short requests, so the two loads alternate.
func (p *platform) browserMix(ctx context.Context) ([]row, error) {
	url, err := p.browserMixURL(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tenon-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	script := filepath.Join(dir, "requests.lua")
	if err := os.WriteFile(script, browserMixScript, 0o644); err != nil {
		return nil, err
	}

	var rates, ratios []float64
	for round := range 1 + browserMixRounds {
		bare, err := callsPerSecond(ctx, url, time.Second)
		if err != nil {
			return nil, err
		}
		mixed, err := callsPerSecond(ctx, url, time.Second, "--script", script)
		if err != nil {
			return nil, err
		}
		if round > 0 { // the first round warms up the JIT
			rates = append(rates, mixed)
			ratios = append(ratios, mixed/bare)
		}
	}
	measured := fmt.Sprintf("%.0f/s, %.2f × the rate of bare GETs", median(rates), median(ratios))
	return []row{{name: "warm calls as browsers send them, 16 connections", measured: measured}}, nil
}

// browserMixURL deploys a function whose route takes every method of the mix, and returns once the function answers.
func (p *platform) browserMixURL(ctx context.Context) (string, error) {
	node := nodeJS()
	ns, err := p.tenant(ctx, node, 0)
	if err != nil {
		return "", err
	}
	node.code = browserMixFunction
	url, err := p.function(ctx, ns, node, "f", fissionv1.FunctionSpec{RequestsPerPod: 100, Concurrency: 1})
	if err != nil {
		return "", err
	}
	// The path changes in the same write, so an answer there shows that the router has the methods too.
	const patch = `{"spec":{"relativeurl":%q,"methods":["GET","HEAD","POST"]}}`
	route := &fissionv1.HTTPTrigger{ObjectMeta: p.meta(ns.Name, "f")}
	if err := p.merge(ctx, route, patch, pathOf(ns, "f")+"/mix"); err != nil {
		return "", err
	}
	url += "/mix"
	return url, await200(ctx, url)
}
