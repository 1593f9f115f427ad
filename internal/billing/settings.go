// Package billing tells the operator's systems of usage and of tenants' lives.
package billing

import "time"

// Settings are the operator's.
type Settings struct {
	// URLs each get every event.
	URLs []string
	// Retention is how long usage is kept.
	Retention time.Duration
}
