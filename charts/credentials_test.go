package charts

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/test/testenv"
)

// credentials returns the files that a role finds in /var/run/tenon, and the checksum of them in order.
func credentials(t *testing.T, all manifests, role string) (files map[string][]byte, checksum string) {
	t.Helper()
	files = map[string][]byte{}
	var contents []string
	for _, source := range pod(t, all, role).Spec.Volumes[0].Projected.Sources {
		secret := get[corev1.Secret](t, all, "Secret/"+source.Secret.Name)
		for _, item := range source.Secret.Items {
			files[item.Path] = secret.Data[item.Key]
			contents = append(contents, base64.StdEncoding.EncodeToString(secret.Data[item.Key]))
		}
	}
	return files, fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(contents, ","))))
}

func TestEachRoleHasItsOwnCertificateFromOneCA(t *testing.T) {
	all := render(t, "")
	for _, role := range roles() {
		files, _ := credentials(t, all, role)
		pair, err := tls.X509KeyPair(files["tls.crt"], files["tls.key"])
		testenv.Must(t, err)
		if got := pair.Leaf; !slices.Equal(got.DNSNames, []string{role + ".tenon"}) || got.IsCA || got.PublicKeyAlgorithm != x509.ECDSA {
			t.Errorf("%s has an %s certificate for %q (a CA: %t)", role, got.PublicKeyAlgorithm, got.DNSNames, got.IsCA)
		}
		for _, peer := range roles() {
			theirs, _ := credentials(t, all, peer)
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(theirs["ca.crt"])
			for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth} {
				opts := x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: time.Now().AddDate(9, 0, 0)}
				if _, err := pair.Leaf.Verify(opts); err != nil {
					t.Errorf("in nine years %s does not accept %s: %v", peer, role, err)
				}
			}
		}
	}
}

func TestTokens(t *testing.T) {
	all := render(t, "")
	controller, _ := credentials(t, all, "controller")
	if token := controller["admin-token"]; !regexp.MustCompile(`^tenon_operator_[[:alnum:]]{40}$`).Match(token) {
		t.Errorf("admin-token = %q", token)
	}
	if len(controller["key"]) < 32 {
		t.Errorf("key = %q, want 32 characters or more", controller["key"])
	}
	if storage, _ := credentials(t, all, "storage"); storage["key"] != nil {
		t.Error("storage holds the key of tenants' tokens")
	}
	another, _ := credentials(t, render(t, ""), "controller")
	for name, content := range controller {
		if slices.Equal(content, another[name]) {
			t.Errorf("two installs have the same %s", name)
		}
	}
}

func TestTheServiceMonitorHasATokenThatEveryRoleTakes(t *testing.T) {
	all := render(t, `serviceMonitor: {enabled: true}`)
	if monitor := all["ServiceMonitor/tenon"]; !strings.Contains(monitor, "key: metrics-token") {
		t.Errorf("the ServiceMonitor sends no token:\n%s", monitor)
	}
	for _, role := range roles() {
		if files, _ := credentials(t, all, role); !strings.HasPrefix(string(files["metrics-token"]), "tenon_metrics_") {
			t.Errorf("%s has the metrics token %q", role, files["metrics-token"])
		}
	}
	for values, want := range map[string]bool{"": false, "serviceMonitor: {enabled: true}": true} {
		own := render(t, "credentials: {existingSecret: tokens}\n"+values)["Deployment/tenon-router"]
		if strings.Contains(own, "metrics-token") != want {
			t.Errorf("with the operator's own Secret and %q, mounting the metrics token is not %t", values, want)
		}
	}
}

// If the checksum came from other random values than the Secrets have, the first upgrade would roll every pod.
func TestChecksumIsOfTheRenderedSecrets(t *testing.T) {
	all := render(t, "")
	for _, role := range roles() {
		_, want := credentials(t, all, role)
		if got := pod(t, all, role).Annotations["tenon.dev/credentials-checksum"]; got != want {
			t.Errorf("the checksum of %s = %s, want %s", role, got, want)
		}
	}
}

func TestExistingSecretsMakeTheChartRepeatable(t *testing.T) {
	const values = `credentials: {existingSecret: tokens, ` +
		`existingTLSSecrets: {controller: my-controller, router: my-router, console: my-console, storage: my-storage}}`
	all := render(t, values)
	if !maps.Equal(all, render(t, values)) {
		t.Error("two renderings differ")
	}
	for _, role := range roles() {
		var got []string
		for _, source := range pod(t, all, role).Spec.Volumes[0].Projected.Sources {
			got = append(got, source.Secret.Name)
		}
		if want := []string{"my-" + role, "tokens"}; !slices.Equal(got, want) {
			t.Errorf("%s mounts %q, want %q", role, got, want)
		}
	}
}
