package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/issuer"
)

// sharedIssuer is behind the shared server's providers: prod, by OIDC, and dev, by a validation URL.
var sharedIssuer *issuer.Issuer

// startProviders returns the identity config of the shared server.
func startProviders() (config string, err error) {
	if sharedIssuer, err = issuer.Start(publicIP()); err != nil {
		return "", err
	}
	return string(asJSON(object{"adopt": []string{"prod"}, "providers": []object{
		{"name": "prod", "issuer": sharedIssuer.URL(), "audiences": []string{issuer.Audience}, "teamPrefix": "tenon-", "allowHTTP": true},
		{"name": "dev", "validationURL": sharedIssuer.ValidationURL, "method": "POST", "header": "X-Account-Token",
			"subjectField": "account.sub", "emailField": "account.email", "allowHTTP": true},
	}})), nil
}

// object is JSON, as a client that knows nothing of Tenon's types has it.
type object = map[string]any

// user is a client of the console's API. The embedded namespace is for what only the operator can do.
type user struct {
	*testNamespace
	token, prefix string
}

// client returns a client that sends a token, without signing in first. With a blank token it is anonymous.
func (s *server) client(t *testing.T, token string) *user {
	return &user{testNamespace: &testNamespace{t: t, srv: s}, token: token}
}

// user signs up with a new demo login.
func (s *server) user(t *testing.T) *user {
	t.Helper()
	return s.signIn(t, unique("user"))
}

// signIn signs in with a token, which creates the tenant if it is new.
func (s *server) signIn(t *testing.T, token string) *user {
	t.Helper()
	u := s.client(t, token)
	u.name = s.client(t, "").api("POST", "/auth", object{"token": token}).object(t, 200)["namespace"].(string)
	u.prefix = "/" + u.name[len("fission-"):][:12]
	if s.isShared {
		u.deleteAtEnd()
	}
	u.checkPlacementAtEnd()
	if placementOf(t) == inPods {
		u.label(tenant.PlanLabel, standardInPods)
		u.awaitPlan(standardInPods)
	}
	return u
}

func (u *user) in(t *testing.T) *user { return &user{u.testNamespace.in(t), u.token, u.prefix} }

// as returns the same tenant with another credential.
func (u *user) as(token string) *user { return &user{u.testNamespace, token, u.prefix} }

// send makes a request to the console. A body that is not a string is sent as JSON.
func (u *user) send(method, path string, body any, headers ...string) answer {
	var content io.Reader
	switch body := body.(type) {
	case nil:
	case string:
		content = strings.NewReader(body)
	default:
		content = bytes.NewReader(asJSON(body))
		headers = append(headers, "Content-Type", "application/json")
	}
	if u.token != "" {
		headers = append(headers, "X-Auth-Token", u.token)
	}
	return fetch(u.t.Context(), method, u.srv.env["TENON_CONSOLE_URL"]+path, content, headers...)
}

func (u *user) api(method, path string, body any, headers ...string) answer {
	return u.send(method, "/console/api"+path, body, headers...)
}

// upload sends a multipart form. fields alternates names and values, and a nil zip is left out.
func (u *user) upload(method, path string, zip []byte, fields ...string) answer {
	body, contentType := formOf(zip, fields...)
	return u.api(method, path, body, "Content-Type", contentType)
}

func formOf(zip []byte, fields ...string) (_, contentType string) {
	var body strings.Builder
	form := multipart.NewWriter(&body)
	if zip != nil {
		part, _ := form.CreateFormFile("archive", "code.zip")
		_, _ = part.Write(zip)
	}
	for i := 0; i < len(fields); i += 2 {
		_ = form.WriteField(fields[i], fields[i+1])
	}
	_ = form.Close()
	return body.String(), form.FormDataContentType()
}

// addFunction creates a function from code. more holds further fields.
func (u *user) addFunction(name, language, code string, more ...object) object {
	u.t.Helper()
	fields := object{"name": name, "language": language, "code": code}
	for _, extra := range more {
		for name, value := range extra {
			fields[name] = value
		}
	}
	return u.api("POST", "/functions", fields).object(u.t, 201)
}

// fn calls one of the tenant's routes through the console.
func (u *user) fn(path string) answer { return u.send("GET", "/fn"+path, nil) }

// public calls one of the tenant's routes at the router, with no token.
func (u *user) public(path string) answer {
	return fetch(u.t.Context(), "GET", u.srv.router+u.prefix+path, nil)
}

func (u *user) function(name string) object {
	u.t.Helper()
	return u.api("GET", "/functions/"+name, nil).object(u.t, 200)
}

// storedObjects returns what the tenant has in the Kubernetes API, as Kind/name, sorted.
func (u *user) storedObjects() string {
	u.t.Helper()
	var all []string
	for _, list := range []client.ObjectList{
		&fissionv1.EnvironmentList{}, &fissionv1.FunctionList{},
		&fissionv1.PackageList{}, &fissionv1.HTTPTriggerList{}, &fissionv1.TimeTriggerList{},
		&tenonv1.FunctionSettingsList{}, &corev1.SecretList{},
	} {
		testenv.Must(u.t, u.srv.kube.List(u.t.Context(), list, client.InNamespace(u.name)))
		testenv.Must(u.t, meta.EachListItem(list, func(item runtime.Object) error {
			all = append(all, reflect.TypeOf(item).Elem().Name()+"/"+item.(client.Object).GetName())
			return nil
		}))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func (a answer) object(t *testing.T, status int) (fields object) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(a.want(t, status).body), &fields))
	return fields
}

func (a answer) objects(t *testing.T) (items []object) {
	t.Helper()
	a.decode(t, &items)
	return items
}

// refused checks that a is an error in the console's one format, with the status and each of the texts.
func (a answer) refused(t *testing.T, status int, texts ...string) answer {
	t.Helper()
	var body map[string]string
	err := json.Unmarshal([]byte(a.body), &body)
	for _, ofAFailedCall := range []string{"component", "reason", "requestId"} {
		delete(body, ofAFailedCall)
	}
	if err != nil || a.status != status || len(body) != 1 || body["error"] == "" {
		t.Errorf("got %d %.500q, want a refusal with %d", a.status, a.body, status)
	}
	contains(t, body["error"], texts...)
	return a
}
