package pod

import (
	"crypto/ed25519"
	"encoding/hex"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor/podkey"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// sealAnnotation holds a MAC of the pod's namespace and name, which proves that Tenon made a pod of that name.
const sealAnnotation = "tenon.dev/seal"

// keys is the installation's key. Every secret of a pod is derived from it, so that none need be stored.
type keys []byte

func (k keys) derive(purpose, subject string) []byte { return podkey.Key(k).Derive(purpose, subject) }

func (k keys) seal(pod types.NamespacedName) string {
	return hex.EncodeToString(k.derive("seal", pod.String())[:16])
}

func (k keys) sealed(pod *corev1.Pod) bool {
	return pod != nil && pod.Annotations[sealAnnotation] == k.seal(client.ObjectKeyFromObject(pod))
}

func (k keys) seed(pod types.NamespacedName) []byte { return k.derive("key", pod.String()) }

func (k keys) hook(pod types.NamespacedName) string {
	return "/drain/" + hex.EncodeToString(k.derive("hook", pod.String())[:16])
}

func (k keys) endpoint(pod *corev1.Pod) link.Endpoint {
	return link.Endpoint{
		ID: string(pod.UID), Address: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(podnames.AgentPort)),
		Key: ed25519.NewKeyFromSeed(k.seed(client.ObjectKeyFromObject(pod))).Public().(ed25519.PublicKey),
	}
}

// record describes an instance. The agent stores it, and the next controller reads it to adopt the pod. It is signed
// for one pod's UID, so a copy of a pod cannot present it, even with the same name and key.
//
// It is encoded by the Go names of its fields, and crosses releases.
type record struct {
	traits
	Template           string
	Function           types.UID         `json:",omitempty"`
	Revision, Settings string            `json:",omitempty"`
	Labels             map[string]string `json:",omitempty"`
	// CallTimeout is the function's at the time of the load.
	CallTimeout time.Duration `json:",omitempty"`
	// Claimant is the tenant of a standby pod, and ClaimantUID that of its namespace.
	Claimant    string    `json:",omitempty"`
	ClaimantUID types.UID `json:",omitempty"`
}

func (k keys) sign(pod string, r record) string { return podkey.Key(k).Sign(pod, r) }

func (k keys) verify(pod, signed string) (r record, ok bool) {
	ok = podkey.Key(k).Verify(pod, signed, &r)
	return r, ok
}
