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
// between the plan team with a public route, and a plan with limits and an API key. Metering cannot be
// turned off, so its cost is taken as its share of the server's CPU profile.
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
	metering, err := p.meteringShare(ctx, fn.url, key)
	checks := 1 - median(ratios[2:])
	return []row{{
		name: "limits, authentication and metering",
		measured: fmt.Sprintf("%.1f%% of warm calls: %.1f%%, and %.1f%% for metering",
			100*(checks+metering), 100*checks, 100*metering),
		target: fmt.Sprintf("≤ %.0f%%", 100*overheadTarget),
		met:    checks+metering <= overheadTarget,
	}}, err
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

func (p *platform) meteringShare(ctx context.Context, url, key string) (float64, error) {
	loaded := make(chan error, 1)
	go func() {
		_, err := callsPerSecond(ctx, url, 11*time.Second, "--header", "Authorization: Bearer "+key)
		loaded <- err
	}()
	withToken := strings.Replace(p.adminURLs[0], "://", "://operator:"+os.Getenv("TENON_ADMIN_TOKEN")+"@", 1)
	_, body, err := get(ctx, http.DefaultClient, withToken+"/debug/pprof/profile?seconds=10")
	if err := cmp.Or(<-loaded, err); err != nil {
		return 0, err
	}
	cpu, err := profile.ParseData([]byte(body))
	if err != nil {
		return 0, fmt.Errorf("the server's profile, for which TENON_ADMIN_TOKEN must be set: %w", err)
	}
	var all, metering int64
	for _, sample := range cpu.Sample {
		all += sample.Value[0]
		if slices.ContainsFunc(sample.Location, isMetering) {
			metering += sample.Value[0]
		}
	}
	return float64(metering) / float64(all), nil
}

// meteringPaths are parts of the paths of the source files that do metering. A test checks that Tenon's own exist.
func meteringPaths() []string {
	return []string{"/internal/record/usage", "/internal/record/billing", "/internal/router/metering.go", "/nats-io/"}
}

// isMetering reports whether a stack frame belongs to metering, by the path of its source file.
func isMetering(at *profile.Location) bool {
	paths := meteringPaths()
	return slices.ContainsFunc(at.Line, func(line profile.Line) bool {
		return slices.ContainsFunc(paths, func(part string) bool {
			return strings.Contains(line.Function.Filename, part)
		})
	})
}
