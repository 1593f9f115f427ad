// Package billing sends usage and changes of tenants to the operator's systems as signed webhooks,
// and enforces the monthly caps of plans.
//
// Events are stored before they are sent. Each URL gets them in order and at least once, unless the backlog
// overflows or an event is parked, and a URL that is down does not delay the others.
package billing

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

// SecretVariable is the environment variable with the secrets that sign events. A secret file takes precedence.
const SecretVariable = "TENON_HOOK_SECRET"

const (
	// minRetention lets a month's first call count towards its cap on the last day.
	minRetention = 31 * 24 * time.Hour
	minSize      = 64 << 20
	maxURLs      = 16
)

// Settings are the operator's settings for usage and billing hooks.
type Settings struct {
	usage.Limits
	// Period is the minimum time between two rounds of aggregation, and so between batches of usage events.
	Period time.Duration
	// URLs are the hooks. Each receives every event.
	URLs []string
	// Secret is the value of SecretVariable, and SecretFile the path of a file that replaces it.
	Secret, SecretFile string
	// Backlog bounds the bytes of events that wait for delivery.
	Backlog int64
}

// Check refuses settings that cannot work. Its errors quote no URL, because a URL may hold a password.
func (s Settings) Check() error {
	switch {
	case s.Retention < minRetention:
		return errors.New("--usage-retention must be at least 744h, the longest month")
	case s.Size < minSize || s.Backlog < minSize:
		return errors.New("--usage-total and --hook-backlog must each be at least 64Mi")
	case len(s.URLs) > maxURLs:
		return fmt.Errorf("--hook-url can be given at most %d times", maxURLs)
	case len(s.URLs) == 0:
		return nil
	}
	for i, text := range s.URLs {
		if u, err := url.Parse(text); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("--hook-url number %d must be like https://billing.example.com/tenon", i+1)
		}
		if first := slices.Index(s.URLs, text); first < i {
			return fmt.Errorf("--hook-url number %d repeats number %d; give it once", i+1, first+1)
		}
	}
	return s.checkSecrets()
}
