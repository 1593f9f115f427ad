package runtimes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

// runtimesDir holds the runtimes' files for all tests. TestMain sets it.
var runtimesDir string

// runTests installs the runtimes once, and runs the tests.
func runTests(m *testing.M) int {
	dir, err := os.MkdirTemp("", "installed")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	runtimesDir = filepath.Join(dir, "runtimes")
	if err := Install(runtimesDir); err != nil {
		panic(err)
	}
	// This spares each Python test the compiling. Without Python, those tests say so themselves.
	_ = exec.Command("python3", "-m", "compileall", "-q", filepath.Join(runtimesDir, "python")).Run()
	return m.Run()
}

type tree = map[string]string

// process is a real runtime, outside any sandbox.
type process struct {
	t      testing.TB
	ctx    context.Context
	dir    string
	socket string
	log    string
	client *http.Client
	cmd    *exec.Cmd
	// errorLog, if set, takes standard error in place of log.
	errorLog string
	// control is open until the test ends.
	control *Control
}

// newProcess returns one that has a directory and a client, and does not run yet.
func newProcess(t testing.TB) *process {
	t.Helper()
	dir, err := os.MkdirTemp("", "runtime") // short enough for a socket's path
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &process{t: t, ctx: t.Context(), dir: dir, socket: filepath.Join(dir, "calls"), log: filepath.Join(dir, "log")}
	p.client = &http.Client{
		Transport: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", p.socket) },
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(p.client.CloseIdleConnections)
	return p
}

// start loads one file or a tree, with the variable GREETING set, and returns why that failed if it did.
func start(t testing.TB, language Language, entrypoint, code string, archive tree) (*process, error) {
	t.Helper()
	p := newProcess(t)
	return p, p.load(language, entrypoint, code, archive)
}

func (p *process) load(language Language, entrypoint, code string, archive tree) error {
	t := p.t
	t.Helper()
	testenv.Program(t, probeFor(language).program)
	root := filepath.Join(p.dir, "code")
	path := root
	if archive == nil {
		archive, path = tree{language.FileName(): code}, filepath.Join(root, language.FileName())
	}
	for name, content := range archive {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		testenv.Must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
	}

	control := p.run(Stock(language).Argv(filepath.Join(runtimesDir, string(language))))
	if err := control.Started(t.Context()); err != nil {
		t.Fatalf("the runtime did not start: %v\n%s", err, p.printed())
	}
	return control.Load(t.Context(), Load{Path: path, Entrypoint: entrypoint, Env: map[string]string{"GREETING": "grüß"}})
}

func mustStart(t testing.TB, language Language, code string) *process {
	t.Helper()
	p, err := start(t, language, "", code, nil)
	if err != nil {
		t.Fatalf("%v\n%s", err, p.printed())
	}
	return p
}

func (p *process) run(argv []string) *Control {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: p.socket})
	testenv.Must(p.t, err)
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	calls, err := listener.File()
	testenv.Must(p.t, err)
	defer calls.Close()
	ours, theirs, err := socket.Pair()
	testenv.Must(p.t, err)
	defer theirs.Close()
	log := p.openOutput(p.log)
	defer log.Close()
	errorLog := log
	if p.errorLog != "" {
		errorLog = p.openOutput(p.errorLog)
		defer errorLog.Close()
	}

	cmd := exec.CommandContext(p.ctx, argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, errorLog, []*os.File{calls, theirs}
	testenv.Must(p.t, cmd.Start())
	p.cmd = cmd
	p.t.Cleanup(func() { _ = cmd.Wait() })
	p.control = NewControl(ours)
	p.t.Cleanup(func() { _ = p.control.Close() })
	return p.control
}

func (p *process) openOutput(name string) *os.File {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	testenv.Must(p.t, err)
	return file
}

func (p *process) printed() string {
	data, _ := os.ReadFile(p.log)
	return string(data)
}

// prints waits until the runtime has printed a text.
func (p *process) prints(text string) {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		if printed := p.printed(); !strings.Contains(printed, text) {
			return fmt.Errorf("%q is not in:\n%s", text, printed)
		}
		return nil
	})
}

// open sends a request with the headers that the router adds.
func (p *process) open(method, contentType string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(p.ctx, method, "http://localhost:8888/a%20b?t=1&t=2&u[v][]=%C3%A9", body)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Content-Type": {contentType}, "Cookie": {"a=1; b=x%20y"}, "X-Name": {"Zoë"}, "X_name": {"forged"},
		"X-Fission-Params-Id": {"42"}, "X-Fission-Function-Name": {"f"}, "X-Forwarded-For": {"192.0.2.1, 192.0.2.2"},
	}
	return p.client.Do(request)
}

// call returns the status, the headers and the body as one text, or else the error.
func (p *process) call(method, contentType string, body io.Reader) string {
	return describe(p.open(method, contentType, body))
}

// get is call for a plain GET of a path. header holds names and values alternately.
func (p *process) get(path string, header ...string) string {
	request, err := http.NewRequestWithContext(p.ctx, http.MethodGet, "http://localhost:8888"+path, nil)
	testenv.Must(p.t, err)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	return describe(p.client.Do(request))
}

// output runs a program, and returns what it has printed.
func output(t *testing.T, program string, arguments ...string) string {
	t.Helper()
	printed, err := exec.CommandContext(t.Context(), program, arguments...).Output()
	testenv.Must(t, err)
	return string(printed)
}

func describe(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	var text strings.Builder
	fmt.Fprintf(&text, "status %d\n", response.StatusCode)
	_ = response.Header.Write(&text)
	text.WriteString("<")
	if _, err := io.Copy(&text, response.Body); err != nil {
		return err.Error()
	}
	return text.String() + ">"
}

// form is one way to write a function. It is called twice, by default with a POST of {"n":1}.
type form struct {
	name, entry, code string
	archive           tree
	contentType, body string
	// want is in what call returns, logged in the output, and refused in the error of the load.
	want, logged, refused []string
}

func has(texts ...string) []string { return texts }

func checkForms(t *testing.T, language Language, forms []form) {
	t.Helper()
	for _, f := range forms {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			p, err := start(t, language, f.entry, f.code, f.archive)
			if own, ok := errors.AsType[*CodeError](err); ok && f.refused != nil {
				contains(t, own.Message, f.refused...)
				if strings.Contains(own.Message, "/runtimes/") {
					t.Errorf("the error shows the runtime's own files: %s", own)
				}
				return
			}
			if err != nil || f.refused != nil {
				t.Fatalf("the load gave %v, want %q\n%s", err, f.refused, p.printed())
			}
			for range 2 {
				contains(t, p.call("POST", cmp.Or(f.contentType, "application/json"), strings.NewReader(cmp.Or(f.body, `{"n":1}`))),
					f.want...)
			}
			contains(t, p.printed(), f.logged...)
			if f.logged == nil && p.printed() != "" {
				t.Errorf("it printed:\n%s", p.printed())
			}
		})
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%.2000s", want, text)
		}
	}
}

// installed returns the files under a directory of this machine, with their names under prefix.
func installed(t *testing.T, what, dir, prefix string) tree {
	t.Helper()
	found := tree{}
	err := filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		found[prefix+strings.TrimPrefix(path, dir)] = string(data)
		return err
	})
	if err != nil {
		testenv.Missing(t, what)
	}
	return found
}

const (
	multipartType = "multipart/form-data; boundary=xyz"
	multipartBody = "--xyz\r\nContent-Disposition: form-data; name=\"tags[]\"\r\n\r\none\r\n" +
		"--xyz\r\nContent-Disposition: form-data; name=\"tags[]\"\r\n\r\n\r\n" +
		"--xyz\r\nContent-Disposition: form-data; filename=\"é.png\"; name=\"photo\"\r\nContent-Type: image/png\r\n\r\n\xff\r\n\r\n" +
		"\x00\r\n--xyz--\r\n"
)
