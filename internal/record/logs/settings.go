// Package logs stores what functions print, and reads it back by function or by instance.
//
// Writing never waits for storage: lines are buffered, and if a rate or the buffer is exceeded they are dropped, with
// a note in the log. Each tenant has a share of the space, so a tenant that floods pushes out only its own lines.
package logs

import (
	"errors"
	"time"
)

// Settings are the operator's limits on stored logs.
type Settings struct {
	// PerTenant and Total are in bytes.
	PerTenant, Total int64
	Retention        time.Duration
}

// minShare holds several of the largest messages.
const minShare = 512 << 10

// Check refuses settings under which lines could not be stored.
func (s Settings) Check() error {
	switch {
	case s.PerTenant < minShare:
		return errors.New("--logs-per-tenant must be at least 512Ki")
	case s.Total < s.PerTenant:
		return errors.New("--logs-total must be at least --logs-per-tenant")
	case s.Retention < time.Second:
		return errors.New("--logs-retention must be at least 1s")
	}
	return nil
}
