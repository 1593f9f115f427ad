package host

import "time"

// SetTimeouts replaces the waits for a load, and for a controller after the signal to stop. Call it before Serve.
func (h *Host) SetTimeouts(load, orphan time.Duration) { h.loadTimeout, h.orphanTimeout = load, orphan }
