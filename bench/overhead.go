package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	overheadTarget = 0.05
	overheadRounds = 21
)

// overhead measures what limits, authentication and metering cost a warm call. It alternates one instance
// between the plan team with a public route, and a plan with limits and an API key. Metering and the request
// log cannot be turned off, so their cost is taken as their share of the server's CPU profile.
func (p *platform) overhead(ctx context.Context) ([]row, error) {
	fn, err := p.busyTenant(ctx, "")
	if err != nil {
		return nil, err
	}
	key := "tenon_key_" + rand.Text() + rand.Text() + rand.Text()
	if err := p.kube.Create(ctx, &tenonv1.APIKey{
		ObjectMeta: metav1.ObjectMeta{Namespace: fn.namespace, Name: "bench"},
		Spec: tenonv1.APIKeySpec{
			SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(key))),
			Scopes: []string{tenonv1.ScopeInvoke},
		},
	}); err != nil {
		return nil, err
	}
	measure := func(guarded bool) (float64, error) {
		if err := p.guard(ctx, fn, guarded); err != nil {
			return 0, err
		}
		if guarded {
			return callsPerSecond(ctx, fn.url, time.Second, "--header", "Authorization: Bearer "+key)
		}
		return callsPerSecond(ctx, fn.url, time.Second)
	}
	var ratios []float64
	for round := range 2 + overheadRounds {
		first, firstErr := measure(round%2 == 0)
		second, err := measure(round%2 != 0)
		if err := cmp.Or(firstErr, err); err != nil {
			return nil, err
		}
		if round%2 != 0 {
			first, second = second, first
		}
		ratios = append(ratios, first/second)
	}
	cpu, err := p.profileUnderLoad(ctx, fn.url, key)
	if err != nil {
		return nil, err
	}
	metering := shareOf(cpu, meteringPaths())
	requestLog := shareOf(cpu, requestLogPaths())
	checks := 1 - median(ratios[2:])
	return []row{{
		name: "limits, authentication and metering",
		measured: fmt.Sprintf("%.1f%% of warm calls: %.1f%%, and %.1f%% for metering",
			100*(checks+metering), 100*checks, 100*metering),
		target: fmt.Sprintf("≤ %.0f%%", 100*overheadTarget),
		met:    checks+metering <= overheadTarget,
	}, {
		name:     "request ids and the request log",
		measured: fmt.Sprintf("%.1f%% of the server's CPU", 100*requestLog),
		target:   fmt.Sprintf("≤ %.0f%%", 100*overheadTarget),
		met:      requestLog <= overheadTarget,
	}}, nil
}

// guard returns once the function is behind limits and a key, or neither.
func (p *platform) guard(ctx context.Context, fn busyFunction, on bool) error {
	plan, annotation, status := "team", "null", http.StatusOK
	if on {
		plan, annotation, status = "bench-limited", `"api-key"`, http.StatusUnauthorized
	}
	trigger := &fissionv1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: fn.namespace, Name: "f"}}
	text := fmt.Appendf(nil, `{"metadata":{"annotations":{"tenon.dev/auth":%s}}}`, annotation)
	patch := client.RawPatch(types.MergePatchType, text)
	planErr := p.setLabel(ctx, namespaceNamed(fn.namespace), tenant.PlanLabel, plan)
	if err := cmp.Or(planErr, p.kube.Patch(ctx, trigger, patch)); err != nil {
		return err
	}
	defer time.Sleep(quiet)
	return await(ctx, "the route to change", time.Millisecond, func() (bool, error) {
		got, _, err := get(ctx, http.DefaultClient, fn.url)
		return got == status, err
	})
}

func (p *platform) profileUnderLoad(ctx context.Context, url, key string) (*profile.Profile, error) {
	loaded := make(chan error, 1)
	go func() {
		_, err := callsPerSecond(ctx, url, 11*time.Second, "--header", "Authorization: Bearer "+key)
		loaded <- err
	}()
	withToken := strings.Replace(p.adminURLs[0], "://", "://operator:"+os.Getenv("TENON_ADMIN_TOKEN")+"@", 1)
	_, body, err := get(ctx, http.DefaultClient, withToken+"/debug/pprof/profile?seconds=10")
	if err := cmp.Or(<-loaded, err); err != nil {
		return nil, err
	}
	cpu, err := profile.ParseData([]byte(body))
	if err != nil {
		return nil, fmt.Errorf("the server's profile, for which TENON_ADMIN_TOKEN must be set: %w", err)
	}
	return cpu, nil
}

// meteringPaths are parts of the paths of the source files that do metering. A test checks that Tenon's own exist.
func meteringPaths() []string {
	return []string{"/internal/record/usage", "/internal/record/billing", "/internal/router/metering.go", "/nats-io/"}
}

// requestLogPaths are the same for request ids and the request log. The time of NATS counts for both.
func requestLogPaths() []string {
	return []string{
		"/internal/record/requests", "/internal/router/requestlog.go", "/internal/call/invoke/requestid.go",
		"/nats-io/",
	}
}

// shareOf returns the share of a profile's samples that have a frame in one of the paths.
func shareOf(cpu *profile.Profile, paths []string) float64 {
	inPaths := func(at *profile.Location) bool {
		return slices.ContainsFunc(at.Line, func(line profile.Line) bool {
			return slices.ContainsFunc(paths, func(part string) bool {
				return strings.Contains(line.Function.Filename, part)
			})
		})
	}
	var all, part int64
	for _, sample := range cpu.Sample {
		all += sample.Value[0]
		if slices.ContainsFunc(sample.Location, inPaths) {
			part += sample.Value[0]
		}
	}
	return float64(part) / float64(all)
}
