// Package logs keeps what functions print.
package logs

import "time"

// Settings are the operator's.
type Settings struct {
	// PerTenant and Total are in bytes.
	PerTenant, Total int64
	Retention        time.Duration
}
