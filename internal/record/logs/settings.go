// Package logs keeps what functions print.
package logs

import (
	"errors"
	"time"
)

// Settings are the operator's.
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
