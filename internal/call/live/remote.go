package live

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// Path is where a role serves its [Local] observers to the consoles.
const Path = "/live"

// maxChange bounds the JSON of a Change.
const maxChange = 1 << 20

// ServeHTTP answers 204 once the observers have the change that the request holds, and 504 after the timeout.
func (l Local) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c Change
	err := json.NewDecoder(io.LimitReader(r.Body, maxChange)).Decode(&c)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case l.Await(r.Context(), c):
		w.WriteHeader(http.StatusNoContent)
	default:
		w.WriteHeader(http.StatusGatewayTimeout)
	}
}

// Peers are the processes of one role.
type Peers struct {
	Client *http.Client
	// Addresses returns the addresses of the processes that are ready now.
	Addresses func() []string
}

// Remote is the observers in other processes, by role.
type Remote []Peers

// Await reports whether every process had the change before the timeout, or has stopped being ready. It reports false
// if a role has no ready process.
func (r Remote) Await(ctx context.Context, c Change) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, _ := json.Marshal(c)
	var missed atomic.Bool
	var wg sync.WaitGroup
	for _, peers := range r {
		addresses := peers.Addresses()
		if len(addresses) == 0 {
			missed.Store(true)
		}
		for _, address := range addresses {
			wg.Go(func() {
				done := func() bool {
					return peers.has(ctx, address, body) || !slices.Contains(peers.Addresses(), address)
				}
				if lifecycle.Until(ctx, done) != nil {
					missed.Store(true)
				}
			})
		}
	}
	wg.Wait()
	return !missed.Load()
}

// Everywhere is the observers in this process, and those in others.
type Everywhere struct {
	Local  Local
	Remote Remote
}

// Await reports whether all of them had the change in time.
func (e Everywhere) Await(ctx context.Context, c Change) bool {
	return e.Local.Await(ctx, c) && e.Remote.Await(ctx, c)
}

func (p Peers) has(ctx context.Context, address string, body []byte) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+Path, bytes.NewReader(body))
	if err != nil {
		return false
	}
	response, err := p.Client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusNoContent
}
