package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	listedTenants = 10_000
	pageTarget    = 100 * time.Millisecond
)

// pages times the operator's list of tenants, and a search in it.
func (p *platform) pages(ctx context.Context) ([]row, error) {
	made, making := errgroup.WithContext(ctx)
	made.SetLimit(16)
	for i := range listedTenants {
		ns := namespaceNamed(fmt.Sprintf("bench-%s-listed-%d", p.id, i))
		ns.Labels = map[string]string{runLabel: p.id, tenant.Label: "true"}
		made.Go(func() error { return p.kube.Create(making, ns) })
	}
	jar, _ := cookiejar.New(nil) // cannot fail without options
	browser := &http.Client{Jar: jar}
	signedIn, err := browser.PostForm(p.consoleURL+"/console/signin",
		url.Values{"token": {os.Getenv("TENON_ADMIN_TOKEN")}})
	if err := cmp.Or(made.Wait(), err); err != nil {
		return nil, err
	}
	defer signedIn.Body.Close()
	shows := func(query, text string) (bool, error) {
		status, page, err := get(ctx, browser, p.consoleURL+"/console/operator?"+query)
		if err == nil && status != http.StatusOK {
			err = fmt.Errorf("the page answers %d; is TENON_ADMIN_TOKEN set?", status)
		}
		return strings.Contains(page, text), err
	}
	allListed := func() (bool, error) { return shows("phase=active&q="+p.id, "with 10,000 tenants") }
	if err := await(ctx, "the tenants", time.Second, allListed); err != nil {
		return nil, err
	}
	var took samples
	for i := range 40 {
		time.Sleep(quiet)
		query := []string{"page=100", "q=listed-77"}[i%2]
		err := took.time(func() error {
			_, err := shows(query, "")
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return []row{{
		name:     "the operator's list at 10,000 tenants",
		measured: fmt.Sprintf("p50 %s (p90 %s)", ms(took.percentile(50)), ms(took.percentile(90))),
		target:   "≤ " + ms(pageTarget),
		met:      took.percentile(50) <= pageTarget,
	}}, nil
}
