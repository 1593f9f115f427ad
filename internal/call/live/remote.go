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

// Path is where a role serves its [Local] witnesses.
const Path = "/live"

const maxChange = 1 << 20

// ServeHTTP answers 204 once the witnesses have the change in the request.
func (l Local) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var c Change
	switch err := json.NewDecoder(io.LimitReader(r.Body, maxChange)).Decode(&c); {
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
	// Addresses returns those that are ready now.
	Addresses func() []string
}

// Remote are witnesses in other processes.
type Remote []Peers

// Await reports whether each of them had the change in time, or has stopped being ready.
func (r Remote) Await(ctx context.Context, c Change) bool {
	ctx, cancel := context.WithTimeout(ctx, Patience)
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
				if lifecycle.Until(ctx, func() bool { return peers.ask(ctx, address, body) || !slices.Contains(peers.Addresses(), address) }) != nil {
					missed.Store(true)
				}
			})
		}
	}
	wg.Wait()
	return !missed.Load()
}

func (p Peers) ask(ctx context.Context, address string, body []byte) bool {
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
