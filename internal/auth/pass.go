package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// A worker begins each connection that a sandbox makes to the routers with a GET of PassPath, which has the pass in
// PassHeader. If the router answers 204, the rest of the connection is the tenant's.
const (
	// PassPath is the routers' health check, so that a router that knows no passes hands none to a function.
	PassPath   = "/router-healthz"
	PassHeader = "X-Fission-Worker-Pass"
)

// Pass lets one worker call the routers as one tenant. It is of no use from any other pod's address.
type Pass struct {
	// Worker is the UID of the worker's pod.
	Worker types.UID
	// Tenant and UID are the name and the UID of the tenant's namespace.
	Tenant string
	UID    types.UID
}

// Sign returns the text of the pass. key is the installation's.
func (p Pass) Sign(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write(fmt.Appendf(nil, "worker pass %q %q %q", p.Worker, p.Tenant, p.UID))
	return fmt.Sprintf("%s %s %s", p.Tenant, p.UID, hex.EncodeToString(mac.Sum(nil)))
}

// ReadPass returns the pass that text is, provided that it was signed for this worker.
func ReadPass(key []byte, worker types.UID, text string) (_ Pass, valid bool) {
	name, rest, _ := strings.Cut(text, " ")
	uid, _, _ := strings.Cut(rest, " ")
	pass := Pass{Worker: worker, Tenant: name, UID: types.UID(uid)}
	if worker == "" || !equal(text, pass.Sign(key)) {
		return Pass{}, false
	}
	return pass, true
}
