package web

import (
	"context"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/console"
)

// The API counts its own memory, but only until it has responded. A page then holds that response, and the HTML made
// from it, for as long as the browser takes to read. So the pages have a budget too, with a share for each tenant.
const (
	totalMemory, tenantMemory = 32 << 20, 16 << 20
	// workingMemory is reserved while a page, or the response to a script, is being made.
	workingMemory = 4 << 20
	// uncountedMemory is about what a connection takes anyway. A response that is no larger reserves nothing.
	uncountedMemory = 32 << 10
	// memoryTimeout is how long a request waits for memory while none is being released.
	memoryTimeout = 3 * time.Second
)

// countMemory gives a signed-in visit an empty reservation. If the budget evicts that, the visit loses its connection.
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

// reserve resizes the visit's reservation to size bytes, and waits for them if need be.
func (v *visit) reserve(size int64) error {
	err := console.Resize(v.Context(), v.site.memory, v.memory, size, memoryTimeout)
	if v.Method == http.MethodGet { // it has no body to read, so until it responds it is not waiting for the browser
		v.memory.Busy()
	}
	return err
}

// send responds with body, and keeps that much memory reserved until the browser has read it.
func (v *visit) send(status int, contentType string, body []byte) error {
	if v.memory != nil {
		size := int64(cap(body))
		if size <= uncountedMemory {
			size = 0
		}
		// Waiting for a larger reservation would save nothing, since the body takes that memory already.
		if err := v.memory.Resize(v.Context(), size, 0); err != nil && size > 0 {
			return console.ExplainShortage(err)
		}
	}
	v.w.Header().Set("Content-Type", contentType)
	v.w.WriteHeader(status)
	_, _ = v.w.Write(body) // only the browser can be at fault
	return nil
}
