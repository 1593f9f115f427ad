package worker

import (
	"crypto/ed25519"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/podkey"
)

// SharedSeed returns the seed of the key that all workers show the controller, given the installation's key.
func SharedSeed(key []byte) []byte { return podkey.Key(key).Derive("workers' key", "") }

func sharedKey(key []byte) ed25519.PublicKey {
	return ed25519.NewKeyFromSeed(SharedSeed(key)).Public().(ed25519.PublicKey)
}

// record describes an instance. Its worker stores it, and the next leader reads it to adopt the instance. It is signed
// for one ID in one worker, so a worker can claim only the instances that it was given.
//
// It is encoded by the Go names of its fields, and crosses releases.
type record struct {
	Tenant    string
	TenantUID types.UID
	// Name is what the function's log calls the instance.
	Name string
	// Template is the digest of the instance's template.
	Template string
	Sandbox  executor.Sandbox
	// The load sets the rest.
	Function           types.UID     `json:",omitempty"`
	FunctionName       string        `json:",omitempty"`
	Revision, Settings string        `json:",omitempty"`
	CallTimeout        time.Duration `json:",omitempty"`
}

func (w *worker) sign(id string, r record) string {
	return podkey.Key(w.fleet.opts.Key).Sign(w.holder(id), r)
}

// verify returns the zero record unless signed is one that a leader made for the ID in this worker.
func (w *worker) verify(id, signed string) record {
	var r record
	if !podkey.Key(w.fleet.opts.Key).Verify(w.holder(id), signed, &r) {
		return record{}
	}
	return r
}

func (w *worker) holder(id string) string { return string(w.uid) + "/" + id }
