package web

import (
	"context"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/console"
)

// The API counts its own memory, but only until it has answered. A page then holds that answer, and what it makes of
// it, for as long as the browser takes to read. So the pages have a budget too, with a share for each tenant.
const (
	totalMemory, tenantMemory = 32 << 20, 16 << 20
	// workingMemory is reserved while a page or a script's answer is made.
	workingMemory = 4 << 20
	// freeMemory is about what a connection takes anyway. An answer that is no larger reserves nothing.
	freeMemory = 32 << 10
	// memoryTimeout is how long a request waits for a share of which nothing is given back.
	memoryTimeout = 3 * time.Second
)

// countMemory lets a signed-in visit reserve memory. One that has to give way loses its connection.
func (v *visit) countMemory(who audience) (release func()) {
	holder := v.session.Namespace
	if who == asOperator || v.session.OnlyOperator {
		holder = "the operator" // which is no namespace's name
	}
	ctx, cancel := context.WithCancel(v.Context())
	v.Request = v.WithContext(ctx)
	control := http.NewResponseController(v.w)
	v.memory = v.site.memory.Reserve(holder, func() {
		cancel()
		_ = control.SetReadDeadline(time.Now())
		_ = control.SetWriteDeadline(time.Now())
	})
	return func() {
		v.memory.Release()
		cancel()
	}
}

// reserve has the visit hold size bytes in all, and waits for them if need be.
func (v *visit) reserve(size int64) error {
	err := console.Resize(v.Context(), v.site.memory, v.memory, size, memoryTimeout)
	if v.Method == http.MethodGet { // until it answers, it waits for no browser
		v.memory.Busy()
	}
	return err
}

// send answers with body, and keeps as much memory as that takes until it has been read.
func (v *visit) send(status int, contentType string, body []byte) error {
	if v.memory != nil {
		size := int64(cap(body))
		if size <= freeMemory {
			size = 0
		}
		// It does not wait for more than it has reserved, since the body takes that memory already.
		if err := v.memory.Resize(v.Context(), size, 0); err != nil && size > 0 {
			return console.ExplainShortage(err)
		}
	}
	v.w.Header().Set("Content-Type", contentType)
	v.w.WriteHeader(status)
	_, _ = v.w.Write(body) // only the browser can be at fault
	return nil
}
