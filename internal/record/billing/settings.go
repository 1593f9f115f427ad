// Package billing tells the operator's systems of usage and of tenants' lives, and holds tenants to their monthly caps.
package billing

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

// SecretVariable holds the secrets that sign events, unless a file does.
const SecretVariable = "TENON_HOOK_SECRET"

const (
	// minRetention lets a month's first call count towards its cap on the last day.
	minRetention = 31 * 24 * time.Hour
	minSize      = 64 << 20
	maxURLs      = 16
)

// Settings are the operator's.
type Settings struct {
	usage.Limits
	// Period is the least time between two bookings of usage, and so between its events.
	Period time.Duration
	// URLs each get every event.
	URLs []string
	// Secret is the value of SecretVariable.
	Secret, SecretFile string
	// Backlog bounds the events that wait, in bytes.
	Backlog int64
}

// Check refuses settings that cannot work. It repeats no URL, since that may hold a password.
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
