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
// Under /contract it adds the headers that a router must add.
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
		location / { proxy_pass http://function; proxy_http_version 1.1; proxy_set_header Connection ""; }
		location /contract { proxy_pass http://function; proxy_http_version 1.1; proxy_set_header Connection ""; %[3]s}
	}
}
`

// startBehindNginx runs l's function in Tenon's own runtime, with no sandbox, and nginx in front of it.
func startBehindNginx(ctx context.Context, dir string, l language) (url string, stop func(), err error) {
	if err := os.Chmod(dir, 0o755); err != nil { // under root, nginx's workers are another user
		return "", nil, err
	}
	runtime, err := startRuntime(ctx, dir, l)
	if err != nil {
		return "", nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		terminate(runtime)
		return "", nil, err
	}
	var headers []byte
	for _, header := range contractHeaders() {
		headers = fmt.Appendf(headers, "proxy_set_header %s %q; ", header[0], header[1])
	}
	config := filepath.Join(dir, "nginx.conf")
	nginx := exec.Command("nginx", "-p", dir, "-e", "stderr", "-c", config)
	nginx.Stderr = os.Stderr
	url = "http://" + free.Addr().String()
	stop = func() {
		terminate(nginx)
		terminate(runtime)
	}
	text := fmt.Appendf(nil, nginxConfig, dir, free.Addr(), headers)
	err = cmp.Or(free.Close(), os.WriteFile(config, text, 0o644), nginx.Start())
	if err == nil {
		waiting, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		err = await(waiting, "nginx", 20*time.Millisecond, func() (bool, error) {
			_, body, _ := get(waiting, http.DefaultClient, url)
			return body == hello, nil
		})
	}
	if err != nil {
		stop()
	}
	return url, stop, err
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
