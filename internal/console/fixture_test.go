package console

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/requests"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a console with real accounts and a real writer, in front of a fake Kubernetes API and a fake router.
type fixture struct {
	*Server
	t    *testing.T
	kube *deploytest.API
	// function answers the calls that reach a function. At first it answers with the function's name.
	function func(w http.ResponseWriter, r *http.Request, target invoke.Target)
	// lines are what every function has printed.
	lines []logs.Line
}

// newFixture returns a console that can serve every route. Its streams are in a server of the test's own.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f, opts := fixtureWithoutStreams(t)
	storage, err := stream.Embed(t.TempDir(), opts.Log)
	testenv.Must(t, err)
	conn := storage.Connect()
	history := account.NewHistory(conn, namespaces{f.kube}, opts.Log)
	stopHistory := lifecycle.Start(t.Context(), history.Run)
	opts.Accounts = f.newAccounts(opts, history)
	opts.Audit = audit.New(conn, opts.Metrics, opts.Log)
	opts.Requests = requests.NewStore(conn)
	opts.Usage = usage.NewReader(conn)
	opts.Calls = async.NewStore(conn, opts.Functions.Plans, opts.Metrics, opts.Log)
	t.Cleanup(func() {
		stopHistory()
		_ = opts.Audit.Close()
		_ = conn.Close()
		storage.Close()
	})
	f.Server = New(opts)
	return f
}

// newBubbleFixture returns a console for a synctest bubble, where no server can run. It serves only the requests that
// touch no stream: reads of objects and logs, and calls.
func newBubbleFixture(t *testing.T) *fixture {
	// A request that takes much memory starts the goroutine of lifecycle.ConserveMemory, which must end in the bubble.
	t.Cleanup(func() { time.Sleep(time.Minute) })
	f, opts := fixtureWithoutStreams(t)
	opts.Accounts = f.newAccounts(opts, nil)
	f.Server = New(opts)
	return f
}

func fixtureWithoutStreams(t *testing.T) (*fixture, Options) {
	f := &fixture{t: t, kube: deploytest.NewAPI(t)}
	f.function = func(w http.ResponseWriter, _ *http.Request, target invoke.Target) {
		_, _ = io.WriteString(w, target.Function)
	}
	providers, err := identity.ParseConfig(strings.NewReader("signUps: {perMinute: 100}"))
	testenv.Must(t, err)
	plans := plan.Builtin(0)
	plans[plan.Standard].Console = plan.Console{} // the tests of rates set their own
	log := slog.New(slog.DiscardHandler)
	return f, Options{
		Config:           Config{Identity: providers, DemoLogins: new(true), DemoHosts: []string{"console.test"}},
		Address:          &net.TCPAddr{IP: net.IPv6loopback},
		DefaultRouterURL: "http://router.test",
		Scratch:          t.TempDir(),
		Functions: deploy.NewWriter(deploy.Options{
			Client: f.kube, Archives: &deploytest.Archives{}, Observers: deploytest.Observers{}, Logs: deploytest.Logs{},
			Index: deploy.RemoteIndex{}, // which asks nobody about so few objects
			Plans: tenant.NewPlans(plans), Loader: deploytest.Loader(nil), MaxMemory: 1 << 30, Log: log,
		}),
		Router: f, Logs: f, Linter: f, Resources: QuotaMeter{Client: f.kube}, Metrics: prometheus.NewRegistry(), Log: log,
	}
}

func (f *fixture) newAccounts(opts Options, history *account.History) *account.Accounts {
	return account.New(account.Options{
		Client: f.kube, Namespaces: namespaces{f.kube}, Config: opts.Config.Identity,
		Verifier: identity.NewVerifier(opts.Config.Identity, true), History: history, Log: opts.Log,
	})
}

// standard returns the plan of every tenant. A test may change it while no request is open.
func (f *fixture) standard() *plan.Plan { return f.Functions.Plans.All()[plan.Standard] }

// ServeCall is the router. It takes the last part of a route for the name of a function.
func (f *fixture) ServeCall(w http.ResponseWriter, r *http.Request, target invoke.Target) {
	if target.Function == "" {
		target.Function = r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
	}
	err := f.kube.Get(r.Context(), client.ObjectKey{Namespace: target.Tenant, Name: target.Function}, &fissionv1.Function{})
	if err != nil {
		invoke.Refuse(w, apierror.New(http.StatusNotFound, "the router has no such function"))
		return
	}
	f.function(w, r, target)
}

func (f *fixture) Read(context.Context, logs.Query) ([]logs.Line, error) { return f.lines, nil }

func (*fixture) Follow(ctx context.Context, _ logs.Query, _ func([]logs.Line) error) error {
	<-ctx.Done()
	return ctx.Err()
}

func (*fixture) Check(context.Context, lint.Request, *io.SectionReader) (lint.Report, error) {
	return lint.Report{OK: true}, nil
}

// namespaces is a cache that is never behind, of a control plane that serves each tenant at once.
type namespaces struct{ client.Reader }

func (n namespaces) Get(_, name string) *corev1.Namespace {
	var ns corev1.Namespace
	if n.Reader.Get(context.Background(), client.ObjectKey{Name: name}, &ns) != nil {
		return nil
	}
	phase := tenant.Active
	if ns.Labels[tenant.SuspendedLabel] == "true" {
		phase = tenant.Suspended
	}
	if ns.Annotations[phaseAnnotation] != "" {
		phase = tenant.Phase(ns.Annotations[phaseAnnotation])
	}
	ns.Status.Conditions = []corev1.NamespaceCondition{{Type: tenant.ConditionType, Reason: string(phase)}}
	return &ns
}

// phaseAnnotation holds a tenant of the fake control plane in a phase.
const phaseAnnotation = "test/phase"

func (namespaces) In(string) []*corev1.Namespace { return nil }
func (namespaces) OnChange(func(_, _ string))    {}

// caller sends requests with one token.
type caller struct {
	*fixture
	token  string
	tenant tenant.Tenant
}

// newTenant returns the owner of a new tenant that has the named functions.
func (f *fixture) newTenant(functions ...string) caller {
	login := "login-" + rand.Text()
	ns := &corev1.Namespace{}
	ns.Name = account.NamespaceOf(login)
	ns.Labels = map[string]string{tenant.Label: "true", tenant.ConsoleLabel: tenant.ConsoleName}
	ns.Annotations = map[string]string{
		account.ProviderAnnotation: identity.Demo, account.SubjectAnnotation: fmt.Sprintf("%x", sha256.Sum256([]byte(login))),
	}
	testenv.Must(f.t, f.kube.Create(f.t.Context(), ns))
	c := caller{f, login, tenant.Of(ns)}
	for _, name := range functions {
		function := deploy.NewFunction{Name: name, Language: "nodejs", Code: deploy.Code{Text: "v1"}}
		_, err := f.Functions.Create(f.t.Context(), c.tenant, function)
		testenv.Must(f.t, err)
	}
	return c
}

func (c caller) as(token string) caller { return caller{c.fixture, token, c.tenant} }

// newKey returns the tenant with a new API key, and the key's object.
func (c caller) newKey(scopes ...string) (caller, *tenonv1.APIKey) {
	token, key, err := c.Accounts.NewKey(c.t.Context(), &account.Session{Namespace: c.namespace()}, "a key", scopes, nil)
	testenv.Must(c.t, err)
	return c.as(token), key
}

func (c caller) namespace() *corev1.Namespace { return namespaces{c.kube}.Get("", c.tenant.Name) }

func (c caller) editNamespace(edit func(*corev1.Namespace)) {
	ns := c.namespace()
	edit(ns)
	testenv.Must(c.t, c.kube.Update(c.t.Context(), ns))
}

// stored lists the tenant's objects with their versions, so that two results differ after any write.
func (c caller) stored() string {
	var all []string
	for _, list := range []client.ObjectList{
		&fissionv1.FunctionList{}, &tenonv1.FunctionSettingsList{}, &fissionv1.PackageList{}, &fissionv1.EnvironmentList{},
		&fissionv1.HTTPTriggerList{}, &fissionv1.TimeTriggerList{}, &tenonv1.APIKeyList{}, &corev1.SecretList{},
		&fissionv1.FunctionVersionList{}, &fissionv1.FunctionAliasList{},
	} {
		testenv.Must(c.t, c.Functions.List(c.t.Context(), c.tenant, list))
		items, err := meta.ExtractList(list)
		testenv.Must(c.t, err)
		for _, item := range items {
			obj := item.(client.Object)
			all = append(all, fmt.Sprintf("%T/%s@%s", obj, obj.GetName(), obj.GetResourceVersion()))
		}
	}
	return strings.Join(all, " ")
}

type object = map[string]any

// request returns one for a path below the base path, or for one that starts with /fn/.
// A body that is no string is sent as JSON. headers are pairs of a name and a value.
func (c caller) request(method, path string, body any, headers ...string) *http.Request {
	text, isText := body.(string)
	if !isText && body != nil {
		data, err := json.Marshal(body)
		testenv.Must(c.t, err)
		text = string(data)
	}
	if !strings.HasPrefix(path, callPath+"/") {
		path = api.BasePath + path
	}
	r := httptest.NewRequestWithContext(c.t.Context(), method, "http://localhost"+path, strings.NewReader(text))
	r.Header.Set(api.TokenHeader, c.token)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func (c caller) do(r *http.Request) answer {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	return answer{w, c.t, r.Method + " " + r.URL.Path}
}

func (c caller) send(method, path string, body any, headers ...string) answer {
	return c.do(c.request(method, path, body, headers...))
}

func (c caller) get(path string, headers ...string) answer {
	return c.send("GET", path, nil, headers...)
}

// upload sends a form. fields are pairs of a name and a value. A nil zip is left out.
func (c caller) upload(method, path string, zip []byte, fields ...string) answer {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for i := 0; i < len(fields); i += 2 {
		testenv.Must(c.t, form.WriteField(fields[i], fields[i+1]))
	}
	if zip != nil {
		part, _ := form.CreateFormFile(archiveField, "code.zip")
		_, _ = part.Write(zip)
	}
	testenv.Must(c.t, form.Close())
	return c.send(method, path, body.String(), "Content-Type", form.FormDataContentType())
}

type answer struct {
	*httptest.ResponseRecorder
	t    *testing.T
	what string
}

// want checks the status, and that the body has each of the texts.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.Code != status {
		a.t.Errorf("%s: got %d %.300s, want %d", a.what, a.Code, a.Body, status)
		return a
	}
	for _, text := range texts {
		if !strings.Contains(a.Body.String(), text) {
			a.t.Errorf("%s: %.600s lacks %s", a.what, a.Body, text)
		}
	}
	return a
}

// refused is want for a refusal, and also checks the shape that every refusal has.
func (a answer) refused(status int, texts ...string) answer {
	a.t.Helper()
	a.want(status, texts...)
	var fields map[string]string
	err := json.Unmarshal(a.Body.Bytes(), &fields)
	if err != nil || len(fields) != 1 || fields["error"] == "" || a.Header().Get("Content-Type") != jsonType {
		a.t.Errorf("%s: a refusal is JSON with the one field error, and this is %v %.300s", a.what, a.Header(), a.Body)
	}
	temporary := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	if (a.Header().Get("Retry-After") != "") != temporary {
		a.t.Errorf("%s: a %d has Retry-After %q", a.what, a.Code, a.Header().Get("Retry-After"))
	}
	if (a.Header().Get("Www-Authenticate") != "") != (status == http.StatusUnauthorized) {
		a.t.Errorf("%s: a %d has WWW-Authenticate %q", a.what, a.Code, a.Header().Get("Www-Authenticate"))
	}
	return a
}

func (a answer) omits(texts ...string) {
	a.t.Helper()
	for _, text := range texts {
		if strings.Contains(a.Body.String(), text) {
			a.t.Errorf("%s: %.600s must not have %s", a.what, a.Body, text)
		}
	}
}

func decoded[T any](a answer) (value T) {
	a.t.Helper()
	testenv.Must(a.t, json.Unmarshal(a.Body.Bytes(), &value))
	return value
}

// endpoint is one operation of the OpenAPI document.
type endpoint struct {
	id, method, pattern string
	needsToken          bool
}

// endpoints returns every operation, so that a test which goes through them cannot miss a new one.
func (f *fixture) endpoints() (all []endpoint) {
	type operations map[string]struct {
		OperationID string
		Security    []any
	}
	document := decoded[struct{ Paths map[string]operations }](caller{fixture: f}.get("/openapi.json").want(200))
	for pattern, methods := range document.Paths {
		for method, op := range methods {
			all = append(all, endpoint{op.OperationID, strings.ToUpper(method), pattern, op.Security != nil})
		}
	}
	if len(all) < 45 {
		f.t.Fatalf("the document has only %d operations", len(all))
	}
	return all
}

// path fills in the pattern with the name of a function, schedule or secret, and the id of a key or call.
func (e endpoint) path(name, id string) string {
	return strings.NewReplacer("{name}", name, "{route}", name, "{id}", id, "{stage}", "staging",
		"{revision}", "1", "{package}", name+"-pkg").Replace(e.pattern)
}
