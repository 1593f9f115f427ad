package agent_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/instance/agent"
	"github.com/tenon-faas/tenon/internal/instance/agent/launch"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/test/testenv"
)

// newBuiltinPod also runs the launcher, and returns a channel that is closed when that has ended.
func newBuiltinPod(t *testing.T, language runtimes.Language) (*pod, <-chan struct{}) {
	t.Helper()
	p, ended := newPod(t, link.Runtime{Language: language}), make(chan struct{})
	go func() {
		defer close(ended)
		if err := launch.Run(p.sockets, io.Discard); err != nil {
			t.Errorf("the launcher: %v", err)
		}
	}()
	t.Cleanup(func() {
		p.terminate()
		receive(t, ended, "the launcher's end")
	})
	return p, ended
}

func loadNode(t *testing.T, source string) (*pod, <-chan struct{}, link.Reply) {
	t.Helper()
	testenv.Program(t, "node")
	p, ended := newBuiltinPod(t, runtimes.NodeJS)
	if reply := p.ask(link.Enrol); reply.Error != "" {
		t.Fatalf("enrolment gave %+v", reply)
	}
	code := link.Code{Name: "deployarchive", Layout: unzip.Layout{FileName: "main.js"}, Env: map[string]string{"GREETING": "hello"}}
	return p, ended, p.load(code, source)
}

func TestNodeServesUntilItIsDrained(t *testing.T) {
	t.Parallel()
	p, ended, reply := loadNode(t, `module.exports = async () => ({status: 200, body: process.env.GREETING})`)
	if reply.Error != "" {
		t.Fatalf("the load gave %+v", reply)
	}
	c := p.dial()
	for _, flags := range []byte{0, link.FlagAsk, 0} {
		if got, err := c.call(flags, "").answer(); got != "hello" || err != nil {
			t.Fatalf("a call gave %q, %v", got, err)
		}
	}
	p.ask(link.Drain)
	receive(t, ended, "the runtime's end")
	if reply := p.ask(link.State); reply.Lost {
		t.Errorf("an end that was meant shows as %+v", reply)
	}
}

func TestADrainedRuntimeGetsSIGTERMAndIsKilledIfItStays(t *testing.T) {
	t.Parallel()
	note := t.TempDir() + "/note"
	p, ended, _ := loadNode(t, `
		const note = (word) => require("fs").appendFileSync("`+note+`", word);
		process.on("SIGTERM", () => { note("terminated"); for (;;); });
		module.exports = async () => { setTimeout(note, 1, "worked, "); return {status: 200, body: "ok"}; }`)
	p.agent.SetBackgroundGrace(link.BackgroundGrace)
	_, err := p.dial().call(0, "").answer()
	testenv.Must(t, err)
	p.ask(link.Drain)
	receive(t, ended, "the runtime's end")
	if got, err := os.ReadFile(note); string(got) != "worked, terminated" {
		t.Errorf("the function has noted %q, %v", got, err)
	}
}

// The runtime reports more often than its control socket could hold unread.
func TestWaitUntilWorkRunsInAPodAndEndsAfterSIGTERM(t *testing.T) {
	t.Parallel()
	note := t.TempDir() + "/note"
	p, ended, _ := loadNode(t, `
		const fs = require("fs");
		const told = new Promise((resolve) => process.on("SIGTERM", resolve));
		module.exports = async () => {
			for (let i = 0; i < 1000; i++) {
				waitUntil(Promise.resolve());
				await new Promise(setImmediate);
			}
			try {
				fs.writeSync(4, '{"pending":false}\n'); // the runtime would ignore a closed socket
			} catch (error) {
				if (error.code !== "EAGAIN") throw error;
			}
			waitUntil(told.then(() => fs.writeFileSync("`+note+`", "worked")));
			return {status: 200, body: "ok"};
		}`)
	if got, err := p.dial().call(0, "").answer(); got != "ok" || err != nil {
		t.Fatalf("the call gave %q, %v", got, err)
	}
	p.ask(link.Drain)
	receive(t, ended, "the runtime's end")
	if got, err := os.ReadFile(note); string(got) != "worked" {
		t.Errorf("the function has noted %q, %v", got, err)
	}
}

func TestNodeSaysWhyCodeDoesNotLoad(t *testing.T) {
	t.Parallel()
	if _, _, reply := loadNode(t, `throw new Error("no database")`); !reply.Refused || !strings.Contains(reply.Error, "no database") {
		t.Errorf("code that throws gave %+v", reply)
	}
	if _, _, reply := loadNode(t, `process.exit(7)`); reply.Error == "" || reply.Ending == nil || reply.Ending.Code != 7 {
		t.Errorf("code that exits gave %+v", reply)
	}
}

func TestTheAgentOutlivesACrashAndReportsIt(t *testing.T) {
	t.Parallel()
	p, _, _ := loadNode(t, `module.exports = async () => { require("fs").writeSync(2, "last words"); process.exit(3) }`)
	if _, err := p.dial().call(0, "").answer(); err == nil || errors.Is(err, link.ErrGone) {
		t.Errorf("the call gave %v, want an error that does not have it sent again", err)
	}
	if reply := p.ask(link.Follow); !reply.Lost || reply.Ending == nil || reply.Ending.Code != 3 || reply.Ending.Output != "last words" {
		t.Errorf("the controller hears %+v, ending %+v", reply, reply.Ending)
	}
}

func TestAnImageWithNoInterpreterSaysSo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	p, _ := newBuiltinPod(t, runtimes.Python)
	if reply := p.ask(link.Enrol); reply.Ending == nil || reply.Ending.Output != "the image has no python3 on its PATH" {
		t.Errorf("enrolment gave %+v, ending %+v", reply, reply.Ending)
	}
}

func TestASecondAgentInAPodDoesNotStart(t *testing.T) {
	t.Parallel()
	p := newPod(t, link.Runtime{Language: runtimes.NodeJS})
	config := link.Config{CA: p.ca.PEM, Seed: make([]byte, 32), Runtime: link.Runtime{Language: runtimes.NodeJS}}
	_, err := agent.New(agent.Options{Config: config, Root: p.root, Sockets: p.sockets + "again"})
	if err == nil || !strings.Contains(err.Error(), "before") {
		t.Errorf("it gave %v, and would take code a second time", err)
	}
}

func TestBuild(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, script, result, output string
		code                         int
	}{
		{name: "success", script: "echo building; cat a b > ../result", result: "AB", output: "building"},
		{name: "failure", script: "echo broken >&2; exit 2", output: "broken", code: 2},
		{name: "a result that links to the agent's files", script: "ln -s ../private ../result"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			p, _ := newBuiltinPod(t, runtimes.Go)
			testenv.Must(t, os.WriteFile(p.root+"/private", []byte("private"), 0o600))
			source := testenv.Zip(t, map[string]string{"a": "A", "b": "B"})
			var result bytes.Buffer
			reply := p.send(link.Request{
				Verb: link.Build, Code: &link.Code{Size: int64(len(source)), Name: "source"}, Command: []string{"/bin/sh", "-c", tt.script},
			}, bytes.NewReader(source), &result)
			exited := reply.Ending != nil && reply.Ending.Code == tt.code && reply.Ending.Output == tt.output
			if result.String() != tt.result || (reply.Error == "") != (tt.result != "") || !exited {
				t.Errorf("the build gave %q and %+v, ending %+v", &result, reply, reply.Ending)
			}
		})
	}
}

func TestAnAbortEndsARuntimeWhoseCallNeverEnds(t *testing.T) {
	t.Parallel()
	note := t.TempDir() + "/note"
	p, ended, _ := loadNode(t, `module.exports = () => new Promise(() => require("fs").writeFileSync("`+note+`", ""))`)
	p.dial().call(0, "")
	testenv.Eventually(t, func() error {
		_, err := os.Stat(note)
		return err
	})
	p.ask(link.Abort)
	receive(t, ended, "the runtime's end")
}
