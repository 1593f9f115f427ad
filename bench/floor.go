package main

import (
	"bytes"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"
)

// A floor is a Go proxy that does less than any router could, to show what Go and its HTTP server cost. It routes
// nothing, counts nothing, sends a request that was built beforehand, and expects each message to come in one read.

const hello = "hello"

// contractHeaders returns the headers that Fission's contract requires a router to add to each
// call, with values of the usual length.
func contractHeaders() [][2]string {
	return [][2]string{
		{"X-Fission-Full-Url", "/bench-abcde/f"}, {"Forwarded", "host=127.0.0.1:40000;"},
		{"X-Forwarded-Host", "127.0.0.1:40000"}, {"X-Forwarded-For", "127.0.0.1"},
		{"X-Fission-Function-Uid", "0f8fad5b-d9cb-469f-a165-70867728950e"}, {"X-Fission-Function-Name", "f"},
		{"X-Fission-Function-Namespace", "bench-abcde"}, {"X-Fission-Function-Resourceversion", "123"},
	}
}

// fixedCall is a connection on which one request is made again and again.
type fixedCall struct {
	net.Conn
	request, buffer []byte
}

func dialFixed(network, address, path string, headers [][2]string) (*fixedCall, error) {
	request := fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: 127.0.0.1\r\n", path)
	for _, header := range headers {
		request = fmt.Appendf(request, "%s: %s\r\n", header[0], header[1])
	}
	conn, err := net.Dial(network, address)
	return &fixedCall{conn, append(request, "\r\n"...), make([]byte, 4<<10)}, err
}

// call returns the whole response, which is valid until the next call.
func (c *fixedCall) call() ([]byte, error) {
	if _, err := c.Write(c.request); err != nil {
		return nil, err
	}
	n, err := c.Read(c.buffer)
	if err == nil && !bytes.HasSuffix(c.buffer[:n], []byte(hello)) {
		err = fmt.Errorf("%s answered %q", c.RemoteAddr(), c.buffer[:n])
	}
	return c.buffer[:n], err
}

// floorVariable makes this program run as a floor, so that a floor has a process of its own like any other proxy.
const floorVariable = "TENON_BENCH_FLOOR"

// startFloor puts the floor "http" or "bytes" in front of the function at socket.
func startFloor(kind, socket string) (url string, stop func(), err error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", nil, err
	}
	defer l.Close()
	file, err := l.File()
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	floor := exec.Command(os.Args[0], socket)
	floor.Env = []string{floorVariable + "=" + kind, "GOGC=200"}
	floor.ExtraFiles = []*os.File{file}
	floor.Stderr = os.Stderr
	return "http://" + l.Addr().String(), func() { terminate(floor) }, floor.Start()
}

// init runs a floor in place of main, if floorVariable asks for one.
func init() {
	if kind := os.Getenv(floorVariable); kind != "" {
		log.Fatal(runFloor(kind))
	}
}

func runFloor(kind string) error {
	l, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	if kind == "http" {
		return serveHTTPFloor(l, os.Args[1])
	}
	return serveByteFloor(l, os.Args[1])
}

// serveByteFloor parses nothing at all.
func serveByteFloor(l net.Listener, socket string) error {
	for {
		caller, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer caller.Close()
			function, err := dialFixed("unix", socket, "/", contractHeaders())
			if err != nil {
				return
			}
			defer function.Close()
			for request := make([]byte, 4<<10); ; {
				if _, err := caller.Read(request); err != nil {
					return
				}
				answer, err := function.call()
				if err != nil {
					return
				}
				_, _ = caller.Write(answer) // the next read fails too
			}
		}()
	}
}

// serveHTTPFloor is the floor that accepts requests with an http.Server.
func serveHTTPFloor(l net.Listener, socket string) error {
	idle := make(chan *fixedCall, 128)
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var function *fixedCall
		var err error
		select {
		case function = <-idle:
		default:
			function, err = dialFixed("unix", socket, "/", contractHeaders())
		}
		if err == nil {
			_, err = function.call()
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		idle <- function
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write([]byte(hello))
	})
	server := &http.Server{ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute, Handler: handler}
	return server.Serve(l)
}
