// Package sandbox runs untrusted programs on this machine, as root or as an
// ordinary user.
//
// On Linux a program gets its own user, mount, pid, network, IPC and UTS
// namespaces, no capabilities, a seccomp filter, and limits on memory, disk and
// processes. Elsewhere it runs with the user's rights, and Runner.Missing says
// so. Either way it ends when the process that started it does.
package sandbox

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/supervisor"
)

// Limits bound one sandbox.
type Limits = supervisor.Limits

// Under root, each sandbox is a host user of its own, from a range above what
// systems and container tools hand out. Where that range is not available, as
// inside another user namespace, all are nobody.
const (
	firstHostID = 2_100_000_000
	hostIDs     = 1 << 20
	nobody      = 65534
)

// systemPaths is what any program needs of the host.
func systemPaths() []string {
	return []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
		"/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types", "/etc/protocols", "/etc/services",
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
		"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust",
	}
}

// Runner starts sandboxes, as well as this machine allows.
type Runner struct {
	scratch  string
	hidden   []string
	seccomp  []byte
	isolated bool
	asNobody bool
	missing  []string
	started  atomic.Int64
}

// NewRunner finds out which protections work on this machine, by trying them. No sandbox ever sees the hidden
// directories. scratch is a directory for the runner's own use.
func NewRunner(scratch string, hidden []string) (*Runner, error) {
	if err := datadir.MkdirPublic(scratch); err != nil {
		return nil, err
	}
	r := &Runner{scratch: scratch, hidden: hidden, isolated: true}
	var tun bool
	var err error
	if r.seccomp, err = seccompFilter(); err == nil {
		if tun, err = r.probe(); err != nil && os.Geteuid() == 0 {
			r.asNobody = true
			tun, err = r.probe()
		}
	}
	switch {
	case err != nil:
		r.isolated = false
		const warning = "no sandbox: functions run with your rights, and with no limits (%v). %s"
		r.missing = []string{fmt.Sprintf(warning, err, sandboxHint)}
		_, err = r.probe()
	case !tun:
		r.missing = []string{
			"no network stack, since /dev/net/tun cannot be opened: functions reach the outside only through " +
				"$HTTP_PROXY and $HTTPS_PROXY",
		}
	}
	return r, err
}

// probe runs one program from start to end, and reports whether it had a tun device.
func (r *Runner) probe() (tun bool, err error) {
	var output strings.Builder
	limits := Limits{Memory: 64 << 20, Disk: 1 << 20, Processes: 64}
	box, err := r.Start(Spec{CodeRoot: r.scratch, Network: true, Limits: limits, Output: &output})
	if err != nil {
		return false, err
	}
	defer box.Kill()
	defer box.Network.Close()
	if _, err := box.Attach(".", "", nil); err != nil {
		return false, err
	}
	if err := box.Exec([]string{"/bin/sh", "-c", "exit 0"}, nil); err != nil {
		return false, err
	}
	<-box.Done()
	if !box.Exit().Success() {
		return false, fmt.Errorf("a trial program %s: %s", box.Exit(), output.String())
	}
	return box.Network.Tun != nil, nil
}

// Isolated reports whether programs are sandboxed at all.
func (r *Runner) Isolated() bool { return r.isolated }

// Missing names each protection that this machine does not offer.
func (r *Runner) Missing() []string { return r.missing }

// Spec describes one sandbox.
type Spec struct {
	// ReadOnly are host paths that the program needs beside the system's.
	ReadOnly []string
	// Runtime, if set, is a directory that the program finds at Box.RuntimeDir.
	Runtime string
	// CodeRoot is the directory from which Box.Attach picks the code.
	CodeRoot string
	// Network asks for Box.Network. Without it the sandbox can open no connection to the outside.
	Network bool
	Limits  Limits
	// Nice lowers its CPU priority against other sandboxes', from 0 to 10.
	Nice int
	// Files become the program's descriptors, from 3.
	Files []*os.File
	// Output takes the program's standard output and error.
	Output io.Writer
	// Errors, if set, takes the standard error instead, from another goroutine.
	Errors io.Writer
}

func (r *Runner) hostID() int {
	if r.asNobody {
		return nobody
	}
	return firstHostID + int(r.started.Add(1)%hostIDs)
}
