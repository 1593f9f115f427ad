package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

const hookSecret = "whsec_dGhlIHRlc3RzIHNpZ24gd2l0aCB0aGlzIHRleHQ="

// receiver is examples/billing/receiver.py, behind a proxy that fails every other delivery. The failures alternate: one
// comes before the example has seen the event, and the next after the example has accepted it.
type receiver struct {
	t *testing.T
	// url is the proxy's URL, and example is the program's.
	url, example, database string

	mu       sync.Mutex // guards the fields below
	attempts int
	bodies   map[string]string
	events   []hookEvent
}

type hookEvent struct {
	Type, Subject string
	Data          struct {
		Quota string
	}
}

// billed is a line of the example's totals.
type billed struct {
	Tenant   string
	Calls    int64
	GBus     int64 `json:"gb_us"`
	BytesOut int64 `json:"bytes_out"`
	CPUus    int64 `json:"cpu_us"`
	Cost     float64
}

func startReceiver(t *testing.T) *receiver {
	t.Helper()
	r := &receiver{t: t, database: filepath.Join(tempDir(t), "billing.db"), bodies: map[string]string{}}
	example := r.command("serve", "--listen", "127.0.0.1:0")
	out, err := example.StdoutPipe()
	testenv.Must(t, cmp.Or(err, example.Start()))
	t.Cleanup(func() { _ = example.Process.Kill(); _ = example.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	testenv.Must(t, err)
	go func() { _, _ = io.Copy(io.Discard, out) }()
	r.example = strings.TrimSpace(strings.TrimPrefix(line, "listening on "))

	listener, err := net.Listen("tcp", net.JoinHostPort(publicIP(), "0"))
	testenv.Must(t, err)
	front := &httptest.Server{Listener: listener, Config: &http.Server{Handler: r}}
	front.Start()
	t.Cleanup(front.Close)
	r.url = front.URL
	return r
}

func (r *receiver) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(r.t, "python3"),
		append([]string{"../../examples/billing/receiver.py", "--database", r.database}, args...)...)
	cmd.Env = append(os.Environ(), "TENON_HOOK_SECRET="+hookSecret)
	return cmd
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil { // Tenon has been killed
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id := request.Header.Get("Webhook-Id")
	if first, again := r.bodies[id]; again {
		equal(r.t, "the body of "+id, string(body), first)
	} else {
		var e hookEvent
		equal(r.t, "the error in "+string(body), json.Unmarshal(body, &e), nil)
		r.bodies[id], r.events = string(body), append(r.events, e)
	}
	r.attempts++
	if r.attempts%4 == 1 {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var headers []string
	for _, name := range []string{"Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"} {
		headers = append(headers, name, request.Header.Get(name))
	}
	taken := fetch(request.Context(), "POST", r.example, bytes.NewReader(body), headers...)
	if r.attempts%4 == 3 || taken.status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(taken.status)
}

// total returns what the example has billed a tenant, summed over the months.
func (r *receiver) total(tenant string) (sum billed) {
	r.t.Helper()
	out, err := r.command("totals").Output()
	var lines []billed
	testenv.Must(r.t, cmp.Or(err, json.Unmarshal(out, &lines)))
	for _, b := range lines {
		if b.Tenant == tenant {
			sum = billed{tenant, sum.Calls + b.Calls, sum.GBus + b.GBus, sum.BytesOut + b.BytesOut, sum.CPUus + b.CPUus, sum.Cost + b.Cost}
		}
	}
	return sum
}

// awaitEvents waits until a tenant's events are exactly these, each named by its type or its quota.
func (r *receiver) awaitEvents(tenant string, want ...string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		var got []string
		for _, e := range r.events {
			if e.Subject == tenant {
				got = append(got, cmp.Or(e.Data.Quota, strings.TrimPrefix(e.Type, "dev.tenon.tenant.")))
			}
		}
		return same("the events of "+tenant, strings.Join(got, " "), strings.Join(want, " "))
	})
}
