package runtimes

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Each of these functions registers two pieces of work. The first fails. The second lasts until the file exists that
// the header X-Release names.
var waitingFunctions = map[Language]string{
	Python: `
import os, time
from tenon import wait_until
def fail(): raise KeyError("lost work")
def main(event):
    release = event.headers["x-release"]
    def work():
        while not os.path.exists(release): time.sleep(0.001)
        print("finished", release)
    wait_until(fail)
    wait_until(work)
    return "answered"`,
	NodeJS: `
		module.exports = (context) => {
			const release = context.request.headers["x-release"];
			context.waitUntil(Promise.reject(new Error("lost work")));
			context.waitUntil((async () => {
				while (!require("fs").existsSync(release)) await new Promise((done) => setTimeout(done, 1));
				console.log("finished", release);
			})());
			return "answered";
		};`,
	PHP: `<?php
		function handler($event) {
			$release = $event["headers"]["x-release"];
			Tenon\waitUntil(fn () => throw new Exception("lost work"));
			Tenon\waitUntil(function () use ($release) {
				while (!file_exists($release)) usleep(1000);
				echo "finished $release\n";
			});
			return "answered";
		}`,
	Ruby: `
		def handler(event)
			release = event.headers['x-release']
			Tenon.wait_until { raise 'lost work' }
			Tenon.wait_until { sleep 0.001 until File.exist?(release); puts "finished #{release}" }
			'answered'
		end`,
}

// goWaits is the function in Go.
func goWaits(w http.ResponseWriter, r *http.Request) {
	release := r.Header.Get("X-Release")
	waitUntil := r.Context().Value("tenon.waitUntil").(func(func()))
	waitUntil(func() { panic("lost work") })
	waitUntil(func() {
		for _, err := os.Stat(release); err != nil; _, err = os.Stat(release) {
			time.Sleep(time.Millisecond)
		}
		fmt.Println("finished", release)
	})
	_, _ = io.WriteString(w, "answered")
}

func TestWaitUntilInEveryLanguage(t *testing.T) {
	t.Parallel()
	for _, language := range Languages() {
		t.Run(string(language), func(t *testing.T) {
			t.Parallel()
			needsPcntl(t, language)
			var p *process
			if language == Go {
				p = startGo(t, "Waits")
			} else {
				p = mustStart(t, language, waitingFunctions[language])
			}
			// call returns a function that lets the call's work end, and waits for that.
			call := func(name string) (finish func()) {
				release := filepath.Join(p.dir, name)
				contains(t, p.get("/", "X-Release", release), "<answered>")
				return func() {
					testenv.Must(t, os.WriteFile(release, nil, 0o644))
					p.prints("finished " + release)
				}
			}

			testenv.Equal(t, "work is pending before a call", p.control.Pending(), false)
			for _, name := range []string{"first", "second"} {
				finish := call(name)
				testenv.Equal(t, "work is pending as soon as the answer has come", p.control.Pending(), true)
				p.prints("lost work")
				testenv.Equal(t, "work is pending when a part of it has failed", p.control.Pending(), true)
				finish()
				testenv.Eventually(t, func() error {
					if p.control.Pending() {
						return errors.New("the work is still pending")
					}
					return nil
				})
			}

			testenv.Must(t, p.control.Close()) // so that each further report fails
			finish := call("last")
			testenv.Must(t, p.cmd.Process.Signal(syscall.SIGTERM))
			finish()
			if err := p.cmd.Wait(); err != nil || strings.Count(p.printed(), "finished ") != 3 {
				t.Errorf("it ended with %v, and printed:\n%s", err, p.printed())
			}
		})
	}
}
