package agent_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

// oneFile describes code as the controller does.
func oneFile() link.Code {
	return link.Code{Name: "deployarchive", Layout: unzip.Layout{FileName: "code"}}
}

// files returns the contents of the regular files under root, by absolute path within it.
func files(t *testing.T, root string) map[string]string {
	t.Helper()
	found := map[string]string{}
	testenv.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		found[strings.TrimPrefix(path, root)] = string(data)
		return err
	}))
	return found
}

func TestOnlyTheControllerLoadsAndOnlyARouterCalls(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	p, other := newPod(t, link.Runtime{Port: portOf(s.listener)}), testenv.NewCA(t)
	notAllowed := func(own string, role pki.Role) map[string]*pki.Identity {
		return map[string]*pki.Identity{
			"no certificate": {}, "storage": p.ca.Identity(t, pki.Storage), "another CA's": other.Identity(t, role),
			own: p.ca.Identity(t, pki.Role(own+".tenon")),
		}
	}
	code := oneFile()
	code.Size = 1
	for name, id := range notAllowed("router", pki.Controller) {
		client := link.Client{Identity: id, Endpoint: p.Endpoint}
		if reply, err := client.Send(t.Context(), link.Request{Verb: link.Load, Code: &code}, strings.NewReader("x"), nil); err == nil {
			t.Errorf("a load with %s was answered: %+v", name, reply)
		}
	}
	if reply := p.load(code, "own"); reply.Error != "" || files(t, p.root)["/userfunc/deployarchive"] != "own" {
		t.Fatalf("the controller's load gave %+v, and left %v", reply, files(t, p.root))
	}

	for name, id := range notAllowed("controller", pki.Router) {
		c, err := p.Endpoint.Dial(id)
		testenv.Must(t, err) // in TLS 1.3 a client hears of its refusal later
		if err := c.(*link.Conn).Begin(1, link.FlagAsk); err == nil {
			t.Errorf("a call with %s was admitted", name)
		}
		_ = c.Close()
	}
	s.serves(p.dial(), 0, "a router's")
}

func TestAnotherAgentAtTheAddressGetsNothing(t *testing.T) {
	t.Parallel()
	p := newPod(t, link.Runtime{})
	expected := p.Client
	expected.Endpoint.Key = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public().(ed25519.PublicKey)
	content := strings.NewReader("secret")
	_, err := expected.Send(t.Context(), link.Request{Verb: link.Load, Code: &link.Code{}}, content, nil)
	if !errors.Is(err, link.ErrImpostor) || content.Len() != len("secret") {
		t.Errorf("a load gave %v, with %d bytes unread", err, content.Len())
	}
	if _, err := expected.Endpoint.Dial(p.router); !errors.Is(err, link.ErrImpostor) {
		t.Errorf("a router's dial gave %v", err)
	}
	if reply := p.load(link.Code{}, ""); reply.Error != "" {
		t.Errorf("the agent has had a load: %+v", reply)
	}
}

func TestCodeIsTakenOnceAndForTheOwnPod(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	p := newPod(t, link.Runtime{Port: portOf(s.listener)})
	if reply := p.send(link.Request{Verb: link.Enrol, Record: "generic"}, nil, nil); reply.Record != "generic" {
		t.Errorf("enrolment gave %+v", reply)
	}
	c := p.dial()
	if _, err := c.call(0, "early").answer(); !errors.Is(err, link.ErrGone) {
		t.Errorf("a call before the load gave %v", err)
	}

	p.Endpoint.ID = "another"
	for _, reply := range []link.Reply{p.load(oneFile(), "stray"), p.ask(link.Drain)} {
		if !strings.Contains(reply.Error, "another pod") || reply.Closed {
			t.Errorf("a request for another pod gave %+v", reply)
		}
	}
	p.Endpoint.ID = "uid"

	// Large, so that the losers are told why while they are still sending.
	padding := strings.Repeat(" ", 8<<20)
	var wg sync.WaitGroup
	replies, errs := make([]link.Reply, 4), make([]error, 4)
	for i := range replies {
		wg.Go(func() {
			code := oneFile()
			code.Size = int64(1 + len(padding))
			content := io.MultiReader(strings.NewReader(fmt.Sprint(i)), strings.NewReader(padding))
			replies[i], errs[i] = p.Send(t.Context(), link.Request{Verb: link.Load, Record: fmt.Sprint(i), Code: &code}, content, nil)
		})
	}
	wg.Wait()
	testenv.Must(t, errors.Join(errs...))
	winner := p.ask(link.State).Record
	for i, reply := range replies {
		if won := fmt.Sprint(i) == winner; won != (reply.Error == "") || (!won && !strings.Contains(reply.Error, "once")) {
			t.Errorf("load %d gave %+v, and the record is %q", i, reply, winner)
		}
	}
	if got := files(t, p.root); len(got) != 1 || got["/userfunc/deployarchive"] != winner+padding {
		t.Errorf("the pod holds %.20q, and the record is %q", got, winner)
	}
	s.serves(c, 0, "loaded")
}

func TestFilesStayInTheirDirectories(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, content string
		paths, want   []string
		codeName      string
		fails         bool
	}{
		{
			name: "paths outside are passed over",
			paths: []string{
				"/secrets/ns/a/key", "/configs/ns/b/key",
				"/secrets/../outside/key", "/secretsx/key", "/opt/tenon/tenon-agent", "/userfunc/key", "key", "../key",
			},
			want: []string{"/secrets/ns/a/key", "/configs/ns/b/key"},
		},
		{name: "a link that the runtime left", paths: []string{"/secrets/left/key"}, fails: true},
		{name: "the code's name", codeName: "../outside/code", content: "x", want: []string{"/userfunc/code"}},
		{
			name: "a zip's names", codeName: "code", content: string(testenv.Zip(t, map[string]string{"../../outside/key": "x"})),
			fails: true,
		},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			p := newPod(t, link.Runtime{})
			testenv.Must(t, errors.Join(os.Mkdir(p.root+"/outside", 0o755), os.Symlink("../outside", p.root+"/secrets/left")))
			code, want := oneFile(), map[string]string{}
			code.Name, code.Files = tt.codeName, map[string][]byte{}
			for _, path := range tt.paths {
				code.Files[path] = []byte("x")
			}
			for _, path := range tt.want {
				want[path] = "x"
			}
			if reply, got := p.load(code, tt.content), files(t, p.root); (reply.Error != "") != tt.fails || !maps.Equal(got, want) {
				t.Errorf("the load gave %+v and left %v, want %v", reply, got, want)
			}
		})
	}
}

func TestSpecialize(t *testing.T) {
	t.Parallel()
	const v2 = `POST /v2/specialize application/json {"FunctionMetadata":{"name":"hello"},"envVersion":%d,` +
		`"filepath":"/userfunc/deployarchive","functionName":"main.run","url":""}`
	zip := string(testenv.Zip(t, map[string]string{"main.py": "code", "lib/a.py": "lib"}))
	for _, tt := range []struct {
		name, codeName, content string
		version, status         int
		keepZip                 bool
		want                    string
		files                   map[string]string
	}{
		{"v1", "user", "code", 1, 202, false, "POST /specialize text/plain ", map[string]string{"/userfunc/user": "code"}},
		{"one file", "deployarchive", "code", 2, 200, false, fmt.Sprintf(v2, 2), map[string]string{"/userfunc/deployarchive": "code"}},
		{"a kept zip", "deployarchive", zip, 2, 200, true, fmt.Sprintf(v2, 2), map[string]string{"/userfunc/deployarchive": zip}},
		{"a zip", "deployarchive", zip, 3, 201, false, fmt.Sprintf(v2, 3), map[string]string{
			"/userfunc/deployarchive/main.py": "code", "/userfunc/deployarchive/lib/a.py": "lib",
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			runtime := httptest.NewUnstartedServer(nil)
			defer runtime.Close()
			p := newPod(t, link.Runtime{Port: portOf(runtime.Listener), Version: tt.version})
			tt.files["/secrets/ns/db/password"] = "secret"
			var posts atomic.Int32
			runtime.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				posts.Add(1)
				body, _ := io.ReadAll(r.Body)
				relative := strings.ReplaceAll(string(body), p.root, "")
				if got := fmt.Sprintf("%s %s %s %s", r.Method, r.URL, r.Header.Get("Content-Type"), relative); got != tt.want {
					t.Errorf("the runtime got\n%s, want\n%s", got, tt.want)
				}
				if got := files(t, p.root); !maps.Equal(got, tt.files) {
					t.Errorf("the runtime finds %q, want %q", got, tt.files)
				}
				w.WriteHeader(tt.status)
			})
			runtime.Start()
			reply := p.load(link.Code{
				Name: tt.codeName, Layout: unzip.Layout{FileName: "code", KeepZip: tt.keepZip}, Entrypoint: "main.run",
				Metadata: json.RawMessage(`{"name":"hello"}`), Files: map[string][]byte{"/secrets/ns/db/password": []byte("secret")},
			}, tt.content)
			if reply.Error != "" || reply.Record != "loaded" || posts.Load() != 1 {
				t.Errorf("the load gave %+v, after %d requests", reply, posts.Load())
			}
		})
	}
}

func TestAFailedLoadLeavesNothingToAdoptOrCall(t *testing.T) {
	t.Parallel()
	runtime := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no module named main", http.StatusInternalServerError)
	}))
	defer runtime.Close()
	p := newPod(t, link.Runtime{Port: portOf(runtime.Listener), Version: 2})
	p.send(link.Request{Verb: link.Enrol, Record: "generic"}, nil, nil)
	if reply := p.load(oneFile(), "code"); !reply.Refused || !strings.Contains(reply.Error, "no module named main") || reply.Record != "" {
		t.Errorf("the load gave %+v", reply)
	}
	if err := p.dial().Begin(1, link.FlagAsk); !errors.Is(err, link.ErrGone) {
		t.Errorf("a call gave %v", err)
	}
	if reply := p.load(oneFile(), "other"); !strings.Contains(reply.Error, "once") {
		t.Errorf("a second load gave %+v", reply)
	}
}

func TestHooks(t *testing.T) {
	t.Parallel()
	p, _ := newServerPod(t)
	// get asks an agent whose time to wait lasts as long as ctx.
	get := func(ctx context.Context, path string) int {
		listener := listen(t)
		go p.agent.ServeHooks(ctx, listener)
		response, err := http.Get("http://" + listener.Addr().String() + path)
		testenv.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if got := get(impatient, link.EnrolledPath); got != http.StatusServiceUnavailable {
		t.Errorf("before enrolment the probe gets %d", got)
	}
	p.ask(link.Enrol)
	for _, tt := range []struct {
		path   string
		want   int
		closes bool
	}{
		{link.EnrolledPath, 200, false}, {"/wsevent/start", 200, false}, {"/drain/guess", 404, false}, {"/drain/", 404, false},
		{drainHook, 200, true},
	} {
		if got, closed := get(t.Context(), tt.path), p.ask(link.State).Closed; got != tt.want || closed != tt.closes {
			t.Errorf("%s = %d, and closed is %v; want %d and %v", tt.path, got, closed, tt.want, tt.closes)
		}
	}
}
