package router

import (
	"io"
	"net/http"
	"net/http/httputil"
	"sync"
)

// relay passes the function's answer on. Most have come whole with their head, and need only be
// copied. Streams, trailers and sockets are left to ReverseProxy, which costs more.
func (c *call) relay(response *http.Response) {
	if !c.exchange.Arrived() {
		proxy := httputil.ReverseProxy{
			Rewrite: func(*httputil.ProxyRequest) {}, Transport: received{response}, BufferPool: &c.router.buffers, ErrorLog: c.router.proxyLog,
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { c.fail(err) },
		}
		proxy.ServeHTTP(c.w, &c.out)
		return
	}
	dropHopHeaders(response.Header)
	header := c.w.Header()
	for name, values := range response.Header {
		if own := header[name]; own != nil {
			values = append(own, values...)
		}
		header[name] = values
	}
	c.w.WriteHeader(response.StatusCode)
	buffer := c.router.buffers.Get()
	defer c.router.buffers.Put(buffer)
	// The wrapper hides ReadFrom, which would send the head by itself.
	if _, err := io.CopyBuffer(struct{ io.Writer }{c.w}, response.Body, buffer); err != nil {
		panic(http.ErrAbortHandler)
	}
}

// received is a transport whose one round trip has been made.
type received struct{ response *http.Response }

func (r received) RoundTrip(*http.Request) (*http.Response, error) { return r.response, nil }

type bufferPool struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
