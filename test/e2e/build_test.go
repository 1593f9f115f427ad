package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/testenv"
)

func (sp *space) awaitBuild(name, state string) *fissionv1.Package {
	sp.t.Helper()
	var pkg *fissionv1.Package
	testenv.Eventually(sp.t, func() error {
		pkg = &fissionv1.Package{ObjectMeta: sp.meta(name)}
		return cmp.Or(sp.read(pkg), same("the build, with the log "+pkg.Status.BuildLog, pkg.Status.BuildStatus+" "+pkg.BuildState(), state+" "+state))
	})
	return pkg
}

func TestBuildStates(t *testing.T) {
	t.Parallel()
	s := start(t)
	sp := s.tenant(t)
	apply := func(code, status string) {
		t.Helper()
		out, err := s.tryKubectl(t, fmt.Sprintf(`{"apiVersion":"fission.io/v1","kind":"Package","metadata":{"name":"f"},
			"spec":{"environment":{"name":"go"},"source":{"literal":%s}}%s}`, asJSON([]byte(code)), status), "apply", "-n", sp.name, "-f", "-")
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	const builds = `tenon_builds_total{result="succeeded"}`
	watch, err := s.kube.Watch(t.Context(), &fissionv1.PackageList{}, client.InNamespace(sp.name))
	testenv.Must(t, err)
	defer watch.Stop()

	apply(goSays("v1"), "")
	contains(t, sp.awaitBuild("f", "pending").Status.BuildLog, `Waiting for the Environment "go"`)
	objects := sp.objects(function{name: "f", language: golang, spec: func(f *functionSpec) { f.Package.PackageRef.ResourceVersion = "1" }})
	sp.create(objects[0], objects[2], objects[3])
	sp.awaitTrigger("f", "Routed")
	sp.await("/f", 200, "v1")
	var states []string
	for event := range watch.ResultChan() {
		if states = append(states, event.Object.(*fissionv1.Package).Status.BuildStatus); len(states) == 4 {
			break
		}
	}
	equal(t, "states", strings.Join(states, ","), ",pending,running,succeeded")
	built := sp.awaitBuild("f", "succeeded")
	equal(t, "there is a timestamp", built.Status.LastUpdateTimestamp.IsZero(), false)
	testenv.Eventually(t, func() error {
		fn := &fissionv1.Function{ObjectMeta: sp.meta("f")}
		return cmp.Or(sp.read(fn), same("the function's package version", fn.Spec.Package.PackageRef.ResourceVersion, built.ResourceVersion))
	})

	traffic := startLoad(t, 1, func() answer { return sp.get("/f") })
	apply(goSays("v2"), "")
	sp.await("/f", 200, "v2")
	bodies(t, traffic.stop(t))
	apply(goSays("v2"), "")
	apply(goSays("v2"), `,"status":{"buildstatus":"pending"}`) // as Fission's spec files have it
	sp.awaitBuild("f", "succeeded")
	equal(t, "builds", s.metric(t, builds), 2)

	apply("package main\n\nvar x int = \"three\"\n", "")
	contains(t, sp.awaitBuild("f", "failed").Status.BuildLog, "main.go:3:")
	sp.awaitEvent("BuildFailed", "main.go:3:")
	sp.awaitFunction("f", "EarlierBuild")
	sp.get("/f").want(t, 200, "v2")

	apply(goSays("v3"), "")
	sp.awaitBuild("f", "running")
	s.crash(t)
	sp.get("/f").want(t, 200, "v3")
}

func TestBuildsThatFailSayWhy(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	zipped := func(f files) string { return string(testenv.Zip(t, f)) }
	for i, tt := range []struct {
		function
		want string
	}{
		{function{language: golang, code: "package main\n\nfunc Handler( {\n"}, "main.go:3:"},
		{function{language: golang, code: zipped(files{"README.md": ""})}, "no .go file at the top of the archive, which holds: README.md"},
		{function{language: golang, code: "package main\nimport _ \"function/absent\""}, "function/absent"},
		{function{source: true, code: zipped(files{"index.js": "", "package.json": "{\r\n,}"})}, "package.json:2:"},
		{function{source: true, code: says("x"), env: func(e *fissionv1.EnvironmentSpec) { e.Builder.Command = "./build.sh" }}, "./build.sh, which is not in the archive"},
	} {
		tt.name = fmt.Sprint("f", i)
		sp.deploy(tt.function)
		sp.getAsOperator("/"+tt.name).want(t, 500, tt.want)
		omits(t, sp.get("/"+tt.name).want(t, 500).body, tt.want)
		contains(t, sp.awaitBuild(tt.name, "failed").Status.BuildLog, tt.want)
	}

	empty := &fissionv1.Package{ObjectMeta: sp.meta("empty")}
	sp.create(empty)
	contains(t, sp.awaitBuild("empty", "failed").Status.BuildLog, "holds no code")
	sp.deploy(function{name: "ready", code: says("x")})
	sp.awaitBuild("ready", "none")
}

func TestStoredArchives(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	storage := sp.srv.env["FISSION_STORAGESVC_URL"] + "/v1/archive"
	padding := make([]byte, 1<<20) // too much for a literal
	_, _ = rand.Read(padding)
	archive := testenv.Zip(t, files{"index.js": says("stored"), "padding": string(padding)})
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	part, _ := parts.CreateFormFile("uploadfile", "code.zip")
	_, _ = part.Write(archive)
	testenv.Must(t, parts.Close())
	var stored struct{ ID string }
	fetch(t.Context(), "POST", storage, &form, "Content-Type", parts.FormDataContentType(), "X-File-Size", fmt.Sprint(len(archive))).decode(t, &stored)

	one := storage + "?id=" + stored.ID
	equal(t, "storage type", fetch(t.Context(), "HEAD", one, nil).want(t, 200).header.Get("X-Fission-Storagetype"), "local")
	equal(t, "the download is the upload", fetch(t.Context(), "GET", one, nil).want(t, 200).body == string(archive), true)
	fetch(t.Context(), "GET", storage, nil).want(t, 200, stored.ID)
	fetch(t.Context(), "GET", storage+"?id=../../admin-token", nil).want(t, 404)
	fetch(t.Context(), "POST", storage, nil).want(t, 400, "uploadfile")
	fetch(t.Context(), "GET", "http://"+storage[strings.IndexByte(storage, '@')+1:], nil, "Authorization", "Bearer "+sp.token()).want(t, 401)

	local := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("Tenon fetched an archive from the loopback address")
	}))
	defer local.Close()
	sum, url := fmt.Sprintf("%x", sha256.Sum256(archive)), "http://storagesvc.fission/v1/archive?id="+stored.ID
	for i, tt := range []struct {
		url, sum string
		status   int
		want     string
	}{
		{url, sum, 200, "stored"},
		{url, "", 500, "needs its SHA-256"},
		{url, strings.Repeat("0", 64), 500, "does not match"},
		{local.URL + "/code.zip", "", 500, "not allowed"},
		{"file:///etc/passwd", "", 500, "must be an http or https URL"},
	} {
		name := fmt.Sprint("f", i)
		objects := sp.objects(function{name: name})
		objects[1].(*fissionv1.Package).Spec.Deployment = fissionv1.Archive{Type: "url", URL: tt.url, Checksum: fissionv1.Checksum{Sum: tt.sum}}
		sp.create(objects...)
		sp.await("/"+name, tt.status, tt.want)
		omits(t, sp.getAsOperator("/"+name).body, sum)
	}
	fetch(t.Context(), "DELETE", one, nil).want(t, 200)
	fetch(t.Context(), "GET", one, nil).want(t, 404)
}
