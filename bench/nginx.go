package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// peerStartTimeout is how long a server that Tenon is compared with may take to give its first answer.
const peerStartTimeout = 30 * time.Second

// nginxConfig keeps connections open on both sides and logs nothing, so nginx is at its best.
// Under /contract it adds the headers that a router must add. Under /large it has the fastest settings found for
// answers of 1 MiB, which by default it would write to a file.
const nginxConfig = `
daemon off;
worker_processes auto;
pid %[1]s/nginx.pid;
error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path %[1]s/a; proxy_temp_path %[1]s/b;
	fastcgi_temp_path %[1]s/c; uwsgi_temp_path %[1]s/d; scgi_temp_path %[1]s/e;
	keepalive_requests 100000000;
	upstream function { server unix:%[1]s/function; keepalive 32; keepalive_requests 100000000; }
	server {
		listen %[2]s;
		location / { %[4]s }
		location /large { %[4]s proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k; }
		location /contract { %[4]s %[3]s}
	}
}
`

const (
	passHTTP = `proxy_pass http://function; proxy_http_version 1.1; proxy_set_header Connection "";`
	// passFastCGI opens a connection for each call, as is usual: one that is kept open ties up a child of php-fpm.
	passFastCGI = `fastcgi_pass unix:%[1]s/function; fastcgi_param SCRIPT_FILENAME %[1]s/index.php;
		fastcgi_param REQUEST_METHOD $request_method; fastcgi_param REQUEST_URI $request_uri;`
)

// startBehindNginx runs l's function in Tenon's own runtime, with no sandbox, and nginx in front of it.
func startBehindNginx(ctx context.Context, dir string, l language) (url string, stop func(), err error) {
	runtime, err := startRuntime(ctx, dir, l)
	if err != nil {
		return "", nil, err
	}
	url, stopNginx, err := startNginx(ctx, dir, false)
	if err != nil {
		terminate(runtime)
		return "", nil, err
	}
	return url, func() {
		stopNginx()
		terminate(runtime)
	}, nil
}

// startNginx puts nginx in front of the server at dir's [functionSocket], and returns once that server answers.
func startNginx(ctx context.Context, dir string, fastCGI bool) (url string, stop func(), err error) {
	program, err := findProgram("nginx", "nginx")
	if err != nil {
		return "", nil, err
	}
	err = awaitListening(ctx, functionSocket(dir))
	address, addressErr := freeAddress()
	if err := cmp.Or(err, addressErr); err != nil {
		return "", nil, err
	}
	var headers []byte
	for _, header := range contractHeaders() {
		headers = fmt.Appendf(headers, "proxy_set_header %s %q; ", header[0], header[1])
	}
	pass := passHTTP
	if fastCGI {
		pass = fmt.Sprintf(passFastCGI, dir)
	}
	config := filepath.Join(dir, "nginx.conf")
	nginx := exec.Command(program, "-p", dir, "-e", "stderr", "-c", config)
	nginx.Stderr = os.Stderr
	url = "http://" + address
	text := fmt.Appendf(nil, nginxConfig, dir, address, headers, pass)
	if err = cmp.Or(os.WriteFile(config, text, 0o644), nginx.Start()); err == nil {
		err = awaitStarted(ctx, http.DefaultClient, url)
	}
	if err != nil {
		terminate(nginx)
	}
	return url, func() { terminate(nginx) }, err
}

// awaitListening waits for a server that has just been started to accept connections on its Unix socket.
func awaitListening(ctx context.Context, socket string) error {
	ctx, cancel := context.WithTimeout(ctx, peerStartTimeout)
	defer cancel()
	return await(ctx, "a server at "+socket, 20*time.Millisecond, func() (bool, error) {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil, nil
	})
}

// awaitStarted waits for the first 200 of a server that has just been started.
func awaitStarted(ctx context.Context, caller *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(ctx, peerStartTimeout)
	defer cancel()
	return await(ctx, "an answer at "+url, 2*time.Millisecond, func() (bool, error) {
		status, _, _ := get(ctx, caller, url)
		return status == http.StatusOK, nil
	})
}

func functionSocket(dir string) string { return filepath.Join(dir, "function") }

func startRuntime(ctx context.Context, dir string, l language) (*exec.Cmd, error) {
	host, err := runtimes.NewHost(filepath.Join(dir, "runtimes"))
	if err != nil {
		return nil, err
	}
	command, err := host.Interpreter(runtimes.NodeJS)
	if err != nil {
		return nil, err
	}
	path := functionSocket(dir)
	code := filepath.Join(dir, "main.js")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	calls, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer calls.Close()
	ours, theirs, err := socket.Pair()
	if err != nil {
		return nil, err
	}
	control := runtimes.NewControl(ours)
	defer control.Close()

	argv := command.Argv(command.Dir)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.ExtraFiles = []*os.File{calls, theirs}
	cmd.Stderr = os.Stderr
	err = cmp.Or(os.Chmod(path, 0o666), os.WriteFile(code, []byte(l.code), 0o644), cmd.Start(), theirs.Close())
	if err = cmp.Or(err, control.Started(ctx), control.Load(ctx, runtimes.Load{Path: code})); err != nil {
		terminate(cmd)
	}
	return cmd, err
}

func terminate(cmd *exec.Cmd) {
	if cmd.Process != nil {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
}
