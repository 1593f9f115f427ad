// Package testenv has the helpers that all tests share: checks for what a test needs of the machine, polling, zips,
// certificates, a small disk and an S3 server.
package testenv

import (
	"archive/zip"
	"bytes"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// eventuallyTimeout is long, so that even on a slow machine only a real failure reaches it.
const eventuallyTimeout = 90 * time.Second

// Missing skips a test that this machine cannot run. In CI that is a failure.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s, and CI may skip none", what)
	}
	t.Skipf("this test needs %s", what)
}

// Program returns the path of a program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Eventually polls until check returns nil. After eventuallyTimeout it ends the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(eventuallyTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", eventuallyTimeout, err)
		}
		time.Sleep(pause)
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test, which goes on, unless got and want are deeply equal. what names the value in the message.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// Zip packs files by name. As in `ls -F`, a name that ends in * is executable,
// and one that ends in @ is a link to its content.
func Zip(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var out bytes.Buffer
	zipper := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: strings.TrimRight(name, "*@"), Method: zip.Deflate}
		switch name[len(name)-1] {
		case '*':
			header.SetMode(0o755)
		case '@':
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		w, err := zipper.CreateHeader(header)
		Must(t, err)
		if files[name] != "" {
			_, err = w.Write([]byte(files[name]))
			Must(t, err)
		}
	}
	Must(t, zipper.Close())
	return out.Bytes()
}

// SeedProperties makes property tests repeatable. It is for TestMain; the
// flags -rapid.seed and -rapid.checks still override it.
func SeedProperties() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
