package agent

import "time"

// SetBackgroundGrace replaces link.BackgroundGrace, which every agent would otherwise sleep through as it exits.
func (a *Agent) SetBackgroundGrace(grace time.Duration) { a.backgroundGrace.Store(int64(grace)) }
