//go:build cluster

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// serveCode answers with a function's code, at a new port of one of this machine's addresses.
func serveCode(t *testing.T, host string) (address string, port int) {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	testenv.Must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, says("downloaded"))
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String(), listener.Addr().(*net.TCPAddr).Port
}

func TestClusterPlanListsRangesAndPorts(t *testing.T) {
	t.Parallel()
	place(t, inPods)
	r := cluster(t)
	host := r.ownAddress(t)
	public := listenAt(t, "TENON_TEST_PUBLIC_IP")
	linkLocal := listenAt(t, "TENON_TEST_LINK_LOCAL_IP")
	first, firstPort := serveCode(t, host)
	second, secondPort := serveCode(t, host)
	opening := func(port int, more ...any) object {
		return object{"network": append(more, object{"to": host, "ports": []int{port}}, "169.254.0.0/16")}
	}
	ns := r.tenantOnPlan(t, opening(firstPort))
	probes := map[string]networkProbe{"a function": ns.functionProbe(), "a pod of the tenant's own": ns.podProbe("own", nil)}
	for who, v := range probes {
		testenv.Eventually(t, func() error { return v("to="+second).is(200, "blocked") }) // a new pod's rules can take a moment
		v.check(t, who, map[string]string{first: "open", public: "blocked", linkLocal: "blocked"})
	}

	for address, want := range map[string]string{first: "downloaded", second: "only other ports"} {
		name := unique("fetched")
		objects := ns.objects(function{name: name})
		objects[1].(*fissionv1.Package).Spec.Deployment = fissionv1.Archive{Type: "url", URL: "http://" + address}
		ns.create(objects...)
		testenv.Eventually(t, func() error { return lacks(ns.getAsOperator("/"+name).body, want) })
	}

	builder := os.Getenv("TENON_TEST_BUILDER_IMAGE")
	if builder == "" {
		testenv.Missing(t, "TENON_TEST_BUILDER_IMAGE")
	}
	script := fmt.Sprintf("#!/bin/sh\ntimeout 30 wget -qO- http://%s\ntimeout 2 wget -qO- http://%s || echo ' and then blocked'\nexit 3",
		first, second)
	ns.deploy(function{name: "built", source: true, code: string(testenv.Zip(t, files{"build.sh": script})), env: func(e *environmentSpec) {
		e.Runtime.Image = envImage(t)
		e.Builder = fissionv1.Builder{Image: builder, Command: "./build.sh"}
	}})
	contains(t, ns.awaitBuild("built", "failed").Status.BuildLog, "downloaded", "and then blocked")

	r.setPlan(t, ns.name, opening(secondPort, "internet"))
	for _, v := range probes {
		for _, step := range [][2]string{{second, "open"}, {public, "open"}, {first, "blocked"}} {
			testenv.Eventually(t, func() error { return v("to="+step[0]).is(200, step[1]) })
		}
	}
	ns.neverFailed()
}

// The address is of no machine, and is listed as not ready, so that nothing is sent to it.
func TestClusterAPIServerIsNoPartOfTheInternet(t *testing.T) {
	t.Parallel()
	const address = "198.51.100.77"
	s := shared(t)
	ns := s.tenant(t, tenant.PlanLabel, plan.Standard)
	testenv.Eventually(t, func() error { // the API server takes it off again by itself
		s.kubectl(t, "patch", "endpointslice", "kubernetes", "-n", "default", "--type=json",
			"-p", `[{"op":"add","path":"/endpoints/-","value":{"addresses":["`+address+`"],"conditions":{"ready":false,"serving":false}}}]`)
		policy := &networkingv1.NetworkPolicy{ObjectMeta: ns.meta(rbac.InstancePolicy)}
		testenv.Must(t, ns.read(policy))
		return lacks(string(asJSON(policy.Spec)), `"`+address+`/32"`)
	})
	ns.neverFailed()
}
