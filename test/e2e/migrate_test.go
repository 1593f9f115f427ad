package e2e

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// apiProxy is a proxy in front of the API server, which records writes and can refuse them.
type apiProxy struct {
	kubeconfig string
	// writes has a line for each request that is not a GET.
	writes buffer
}

// startAPIProxy starts an apiProxy that forbids the writes whose path contains refused.
func (s *server) startAPIProxy(t *testing.T, refused string) *apiProxy {
	t.Helper()
	config, err := s.restConfig()
	testenv.Must(t, err)
	target, err := url.Parse(config.Host)
	testenv.Must(t, err)
	f := &apiProxy{kubeconfig: filepath.Join(tempDir(t), "kubeconfig")}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(config)
	testenv.Must(t, err)
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			_, _ = fmt.Fprintln(&f.writes, r.Method, r.URL.Path)
			if strings.Contains(r.URL.Path, refused) {
				http.Error(w, "refused by the test", http.StatusForbidden)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(listener.Close)
	text := fmt.Sprintf("{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}",
		listener.URL)
	testenv.Must(t, os.WriteFile(f.kubeconfig, []byte("---\n"+text), 0o600))
	return f
}

// oldStorage stands in for Fission's storage service, with the bucket "code".
type oldStorage struct {
	*httptest.Server
	archives sync.Map
}

func startOldStorage(t *testing.T) *oldStorage {
	o := &oldStorage{}
	o.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			file, _, err := r.FormFile("uploadfile")
			testenv.Must(t, err)
			content, _ := io.ReadAll(file)
			equal(t, "X-File-Size", r.Header.Get("X-File-Size"), fmt.Sprint(len(content)))
			_, _ = w.Write(asJSON(object{"id": o.put(string(content))}))
		} else if content, ok := o.archives.Load(r.URL.Query().Get("id")); ok {
			w.Header().Set("X-Fission-Bucket", "code")
			_, _ = io.WriteString(w, content.(string))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(o.Close)
	return o
}

func oldID(content string) string {
	sum := sha256.Sum256([]byte(content))
	return fmt.Sprintf("functions/%x-0000-4000-8000-%x", sum[:4], sum[4:10])
}

func (o *oldStorage) put(content string) (id string) {
	o.archives.Store(oldID(content), content)
	return oldID(content)
}

// oldArchive returns the Archive that Fission would write for content, in the storage service at base.
func oldArchive(base, content string) fissionv1.Archive {
	return storageArchive(fissionv1.Blob{
		URL: base + blobs.Path + "?id=" + url.PathEscape(oldID(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content))),
	})
}

type migrationFinding struct{ Level, Check, Object, Message, Fix string }

// migrationReport runs `tenon migrate`, which must find failures, and returns its report.
type migrationReport struct {
	Fission, Tenon string
	Findings       []migrationFinding
	Namespaces     []struct {
		Name             string
		Working, Failing []string
		Findings         []migrationFinding
	}
	Apply []string
}

// migrationReport expects one that has found failures.
func (s *server) migrationReport(t *testing.T, args ...string) (r migrationReport) {
	t.Helper()
	output := s.runTenon(t, 3, append([]string{"migrate", "-o", "json"}, args...)...)
	testenv.Must(t, json.NewDecoder(strings.NewReader(output)).Decode(&r))
	return r
}

// about returns the report's findings for a namespace, or for the cluster if namespace is "", one to a line.
func (r migrationReport) about(namespace string) string {
	text := ""
	found := r.Findings
	for _, reported := range r.Namespaces {
		if reported.Name == namespace {
			text = fmt.Sprintf("working %v, failing %v\n", reported.Working, reported.Failing)
			found = reported.Findings
		}
	}
	for _, f := range found {
		text += fmt.Sprintf("%s %s %s: %s %s\n", f.Level, f.Check, f.Object, f.Message, f.Fix)
	}
	return text
}

// No namespace here is a tenant until its archives are in place, so nothing is fetched from any URL.
func TestAMigrationThereAndBack(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	old := startOldStorage(t)
	flags := []string{"--fission-storage-url", old.URL, "--expiry-annotation", "example.com/expires", "--plans-config", s.plans.path()}
	migrate := func(code int, more ...string) string {
		t.Helper()
		return s.runTenon(t, code, slices.Concat([]string{"migrate"}, flags, more)...)
	}
	shop, rival := s.namespace(t, "shop"), s.namespace(t, "rival")
	local, inS3 := says("from a volume"), says("from a bucket")
	old.put(local)
	pkg := shop.withArchive("local", oldArchive(old.URL, local))
	shop.withArchive("s3", fissionv1.Archive{URL: "https://code.s3.amazonaws.com/" + old.put(inS3)})
	rival.withArchive("copycat", fissionv1.Archive{URL: pkg.Spec.Deployment.URL})
	expires := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	shop.patch(&fissionv1.Function{ObjectMeta: shop.meta("local")}, `{"metadata":{"annotations":{"example.com/expires":%q}}}`, expires)
	shop.patch(&fissionv1.Function{ObjectMeta: shop.meta("s3")}, `{"metadata":{"annotations":{"example.com/expires":"01/02/2030"}}}`)
	faulty := migrationFaults(t, s, shop)

	watcher := s.startAPIProxy(t, "/")
	r := s.migrationReport(t, append(flags, "--kubeconfig", watcher.kubeconfig, "--storage-url", s.env["FISSION_STORAGESVC_URL"])...)
	equal(t, "the report's writes", watcher.writes.String(), "")
	equal(t, "Tenon's archives", strings.TrimSpace(fetch(t.Context(), "GET", s.storageURL(), nil).body), "[]")
	equal(t, "what --apply would do", fmt.Sprint(r.Apply), "[copy 2 archives to Tenon's storage carry over 1 expiry time]")
	contains(t, r.about("shop"), "working [local s3], failing []",
		"fails tenant : It would not be a tenant", "kubectl label namespace shop",
		"fails routes HTTPTrigger/local: It overlaps the HTTPTrigger same of the namespace faulty",
		`warning expiry Function/s3: its annotation example.com/expires, "01/02/2030"`)
	contains(t, r.about("rival"), "failing [copycat]", "fails archives Package/copycat: Another namespace names the same archive")
	contains(t, r.about("faulty"), faulty...)
	omits(t, r.about("faulty"), "hunter2", "fine.example.com")
	contains(t, migrate(3), "shop (plan team): 2 of 2 functions will work, once it is a tenant",
		"This report cannot see", "Nothing was changed")

	contains(t, migrate(1, "--apply"), "copied 2 archives", "rival: Package/copycat", "faulty: Package/lost", "--skip-missing")
	watcher = s.startAPIProxy(t, "/functionsettings")
	output := migrate(1, "--apply", "--skip-missing", "--kubeconfig", watcher.kubeconfig, "--storage-url", s.env["FISSION_STORAGESVC_URL"])
	contains(t, output, "write the FunctionSettings local in shop", "run the same command again")
	contains(t, migrate(0, "--apply", "--skip-missing"), "carried over 1 expiry time", "Done.")
	settings := &tenonv1.FunctionSettings{ObjectMeta: shop.meta("local")}
	testenv.Must(t, shop.read(settings))
	equal(t, "the expiry", settings.Spec.ExpiresAt.UTC().Format(time.RFC3339), expires)
	shop.patch(settings, `{"spec":{"expiresAt":null}}`)
	output = migrate(0, "--apply", "--skip-missing")
	contains(t, output, "carried over 0 expiry times")
	omits(t, output, "copied 2")

	// Archives that Packages refer to survive a sweep that deletes all others.
	old.archives.Clear()
	made := shop.withArchive("new", storageArchive(s.storageUpload(t, 7)))
	unnamed := s.storageUpload(t, 0)
	s.flags = []string{"--archive-retention", "1s"}
	s.crash(t)
	testenv.Eventually(t, func() error { return s.storageHas(t, unnamed, 404) })
	for _, content := range []string{local, inS3} {
		fetch(t.Context(), "GET", s.storageURL()+"?id="+oldID(content), nil).want(t, 200, content) // as Fission's CLI asks
	}
	version := pkg.ResourceVersion
	shop.label(tenant.Label, "true")
	rival.label(tenant.Label, "true")
	shop.await("/local", 200, "from a volume")
	shop.await("/s3", 200, "from a bucket")
	testenv.Must(t, cmp.Or(shop.read(pkg), same("the Package's version", pkg.ResourceVersion, version)))
	rival.withArchive("late", pkg.Spec.Deployment)
	testenv.Eventually(t, func() error {
		return lacks(rival.getAsOperator("/late").body, "tenon migrate has not copied it for this namespace")
	})

	backup := filepath.Join(tempDir(t), "backup.zip")
	contains(t, s.runTenon(t, 0, "export", backup, "shop", "rival"), "3 archives", "rival: warning: Package/late")

	shop.patch(settings, `{"spec":{"public":false}}`)
	contains(t, s.migrationReport(t, append(flags, "--back")...).about("shop"),
		"fails routes Function/local: It is private. Fission would serve it to anyone")
	shop.label(tenant.Label, nil) // in place of stopping the controller
	shop.awaitPhase(tenant.Removed)
	contains(t, migrate(0, "--back", "--apply"), "Copied 3 archives", "rival: Package/late")
	for _, pkg := range []*fissionv1.Package{pkg, made} {
		testenv.Must(t, shop.read(pkg))
		address := strings.Replace(pkg.Spec.Deployment.URL, "http://storagesvc.fission", old.URL, 1)
		equal(t, "the sum at "+address, fmt.Sprintf("%x", sha256.Sum256([]byte(fetch(t.Context(), "GET", address, nil).body))),
			pkg.Spec.Deployment.Checksum.Sum)
	}
	contains(t, migrate(0, "--back", "--apply"), "Copied 0 archives")
}

// migrationFaults makes a namespace with one fault of each kind, and returns what a report must say of it.
func migrationFaults(t *testing.T, s *server, other *testNamespace) []string {
	ns := s.namespace(t, "faulty", tenant.PlanLabel, "walled")
	s.setPlan(t, "walled", object{"sharedRoutes": true, "queues": object{"brokers": []string{"kafka.data:9092"}}})
	ns.withArchive("lost", oldArchive("http://storagesvc.fission", "lost"))
	ns.withArchive("far", fissionv1.Archive{URL: "http://10.9.8.7/code.zip?token=hunter2"})
	ns.create(ns.objects(function{name: "host", code: "x", env: func(spec *fissionv1.EnvironmentSpec) {
		spec.Runtime.PodSpec = raw(`{"hostNetwork":true,"containers":[{"name":"host","env":[{"name":"DB","value":"db.shop.svc:5432"}]}]}`)
	}})...)
	ns.create(ns.objects(function{name: "borrower", code: "x", spec: func(spec *fissionv1.FunctionSpec) {
		spec.Environment.Namespace = other.name
	}})...)
	ns.create(ns.objects(function{name: "fine", code: `fetch("https://fine.example.com")`, spec: func(spec *fissionv1.FunctionSpec) {
		spec.ConfigMaps = []fissionv1.Reference{{Name: "app"}}
	}})...)
	rabbit := &fissionv1.MessageQueueTrigger{ObjectMeta: ns.meta("rabbit")}
	rabbit.Spec = fissionv1.MessageQueueTriggerSpec{
		Kind:              "keda",
		MessageQueueType:  "rabbitmq",
		Topic:             "t",
		FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "fine"},
	}
	kafka := rabbit.DeepCopy()
	kafka.Name = "kafka"
	kafka.Spec.MessageQueueType = "kafka"
	kafka.Spec.Metadata = map[string]string{"bootstrapServers": "kafka.shop:9092", "consumerGroup": "g"}
	exposed := fissionv1.HTTPTriggerSpec{Host: "shop.example.com", RelativeURL: "/x", CreateIngress: true}
	ns.create(rabbit, kafka, ns.trigger("exposed", "fine", exposed),
		&corev1.ConfigMap{ObjectMeta: ns.meta("app"), Data: map[string]string{"url": "redis://:hunter2@10.1.2.3"}},
		ns.trigger("same", "fine", fissionv1.HTTPTriggerSpec{RelativeURL: "/local/x"}),
		ns.trigger("system", "fine", fissionv1.HTTPTriggerSpec{RelativeURL: "/_version"}))
	return []string{
		"working [fine], failing [borrower far host lost]",
		"fails archives Package/lost: Its archive is no longer in Fission's storage",
		"fails egress Package/far: Its archive is at 10.9.8.7:80, which the plan walled blocks",
		"fails podspec Environment/host: spec.runtime.podspec.hostNetwork is not allowed",
		"warning egress Environment/host: Its variable DB names db.shop.svc:5432",
		"warning egress ConfigMap/app: Its key url names 10.1.2.3:6379",
		`fails objects Function/borrower: spec.environment.namespace is "shop"`,
		"fails queues MessageQueueTrigger/rabbit",
		"fails egress MessageQueueTrigger/kafka: Its broker is kafka.shop:9092",
		"fails ingress HTTPTrigger/exposed: It would get no Ingress: the tenant's plan does not allow the host shop.example.com",
		"fails routes HTTPTrigger/system: The path /_version is Tenon's own",
	}
}
