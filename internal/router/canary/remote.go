package canary

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/call/live"
)

// Path is where a router serves its [Counter].
const Path = "/outcomes"

const (
	maxMessage  = 4 << 10
	readTimeout = 5 * time.Second
)

// ServeHTTP answers a Subject with a Reading.
func (c *Counter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var subject Subject
	if err := json.NewDecoder(io.LimitReader(r.Body, maxMessage)).Decode(&subject); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(c.read(subject))
}

// Remote reads the counters of all the routers of a cluster.
type Remote live.Peers

// Read implements [Routers].
func (r Remote) Read(ctx context.Context, subject Subject) ([]Reading, error) {
	addresses := r.Addresses()
	if len(addresses) == 0 {
		return nil, errors.New("no router is ready")
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	body, _ := json.Marshal(subject)
	readings, errs := make([]Reading, len(addresses)), make([]error, len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() { readings[i], errs[i] = r.readOne(ctx, address, body) })
	}
	wg.Wait()
	answered := slices.DeleteFunc(readings, func(r Reading) bool { return r.Series == "" })
	return answered, errors.Join(errs...)
}

func (r Remote) readOne(ctx context.Context, address string, body []byte) (Reading, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+Path, bytes.NewReader(body))
	if err != nil {
		return Reading{}, err
	}
	response, err := r.Client.Do(request)
	if err != nil {
		return Reading{}, err
	}
	defer response.Body.Close()
	var reading Reading
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxMessage))
	if json.Unmarshal(data, &reading) != nil || reading.Series == "" {
		return Reading{}, fmt.Errorf("the router at %s answered %s, with no counts", address, response.Status)
	}
	return reading, nil
}
