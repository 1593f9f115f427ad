package charts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestHooks(t *testing.T) {
	const urls = `hookURLs: ["https://a.test/x?y=1,2", "http://b.test"]`
	spec := pod(t, render(t, `billing: {existingSecret: signing, `+urls+`}`), "controller").Spec
	for _, want := range []string{
		"--hook-url=https://a.test/x?y=1,2", "--hook-url=http://b.test",
		"--hook-secret-file=/var/run/hooks/secret", "--usage-retention=9600h",
	} {
		if !slices.Contains(spec.Containers[0].Args, want) {
			t.Errorf("%s is not among %q", want, spec.Containers[0].Args)
		}
	}
	if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Secret != nil && v.Secret.SecretName == "signing" }) {
		t.Error("the secret is not mounted")
	}
	if _, err := template(t, `billing: {`+urls+`}`); !strings.Contains(fmt.Sprint(err), "existingSecret") {
		t.Errorf("hooks without a secret: got %v", err)
	}
}
