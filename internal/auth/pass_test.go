package auth_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAPassHoldsForOneWorkerAndOneTenant(t *testing.T) {
	key := []byte("key")
	pass := auth.Pass{Worker: "worker-1", Tenant: "acme", UID: "uid-acme"}
	text := pass.Sign(key)
	if got, valid := auth.ReadPass(key, "worker-1", text); !valid || got != pass {
		t.Fatalf("read %+v, %v", got, valid)
	}
	for name, tt := range map[string]struct {
		key    string
		worker types.UID
		text   string
	}{
		"another worker":       {"key", "worker-2", text},
		"another installation": {"other", "worker-1", text},
		"another tenant":       {"key", "worker-1", strings.Replace(text, "acme", "globex", 1)},
		"another UID":          {"key", "worker-1", strings.Replace(text, "uid-acme", "uid-next", 1)},
		"no MAC":               {"key", "worker-1", "acme uid-acme "},
		"no worker":            {"key", "", auth.Pass{Tenant: "acme", UID: "uid-acme"}.Sign(key)},
	} {
		if got, valid := auth.ReadPass([]byte(tt.key), tt.worker, tt.text); valid || got != (auth.Pass{}) {
			t.Errorf("%s: read %+v, %v", name, got, valid)
		}
	}
}

func FuzzReadPass(f *testing.F) {
	key := []byte("key")
	signed := auth.Pass{Worker: "worker-1", Tenant: "acme", UID: "uid-acme"}.Sign(key)
	for _, seed := range []string{signed, signed + " ", " " + signed, "", "  ", "acme"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, valid := auth.ReadPass(key, "worker-1", text); valid != (text == signed) {
			t.Errorf("%q: valid is %v", text, valid)
		}
	})
}

func TestAWorkersAddressIsNobodys(t *testing.T) {
	const ip = "192.0.2.1"
	a := &auth.Addresses{}
	setTrusted := follow(a, func(string) auth.Caller { return auth.Caller{Operator: true} })
	workers := &pods{in: map[string]*corev1.Pod{}}
	a.WatchWorkers(workers)
	setWorker := func(pod *corev1.Pod) {
		workers.in["tenon-workers"] = pod
		workers.notify("tenon-workers", "pod")
	}
	want := func(when string, worker types.UID) {
		t.Helper()
		testenv.Equal(t, "the caller "+when, a.Of(ip+":1"), auth.Caller{})
		testenv.Equal(t, "the worker "+when, a.Worker(ip+":1"), worker)
	}
	pod := podAt(2, corev1.PodRunning, ip)
	pod.UID = "worker-1"

	setTrusted("ops", podAt(1, corev1.PodRunning, ip))
	setWorker(pod)
	want("while a trusted pod still shows the address", "")
	setTrusted("ops", nil)
	want("once that is gone", "worker-1")
	setWorker(nil)
	want("once the worker is gone", "")
}
