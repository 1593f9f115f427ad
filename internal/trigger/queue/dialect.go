package queue

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// idHeader tells a function, and a reader of the error topic, where a message is on its broker.
const idHeader = "X-Tenon-Message-Id"

// dialect reproduces the behaviour of one of Fission's consumers: the headers that it sent, the
// statuses that it took for success, and its reports of failures.
type dialect interface {
	// headers adds the dialect's headers to request. It returns separately the headers that only Tenon may set.
	headers(request http.Header) (own [][2]string)
	succeeded(status int) bool
	// report returns the message for the error topic.
	report(f failure) message
}

// failure describes the last, failed call for a message.
type failure struct {
	body    []byte
	request http.Header
	status  int
	answer  []byte
}

func dialectOf(c *config) dialect {
	spec := &c.trigger.Spec
	switch {
	case spec.Kind == kindFission:
		return &builtin{config: c, reported: map[int]int{}}
	case spec.MessageQueueType == typeKafka:
		return connector{c, [4]string{"Keda-Topic", "Keda-Response-Topic", "Keda-Error-Topic", "Keda-Source-Name"}}
	}
	return connector{c, [4]string{"Topic", "Resptopic", "Errortopic", "Source-Name"}}
}

// builtin is the dialect of Fission's built-in consumer, for triggers of the kind fission.
type builtin struct {
	*config
	mu sync.Mutex // guards reported
	// reported counts the failures of each status, for the header RecycleCounter.
	reported map[int]int
}

func (b *builtin) headers(request http.Header) [][2]string {
	spec := &b.trigger.Spec
	if spec.ContentType != "" {
		request.Set("Content-Type", spec.ContentType)
	}
	return [][2]string{
		{"X-Fission-Mqtrigger-Topic", b.topic},
		{"X-Fission-Mqtrigger-Resptopic", spec.ResponseTopic},
		{"X-Fission-Mqtrigger-Errortopic", spec.ErrorTopic},
	}
}

func (*builtin) succeeded(status int) bool { return status == http.StatusOK }

func (b *builtin) report(f failure) message {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reported[f.status]++
	return message{
		body:    fmt.Appendf(nil, "request returned failure: %d", f.status),
		headers: [][2]string{{"MessageSource", b.topic}, {"RecycleCounter", strconv.Itoa(b.reported[f.status])}},
	}
}

// connector is the dialect of Fission's KEDA connectors. A message's own headers take precedence over the connector's.
type connector struct {
	*config
	// names are the names of the headers for the topic, the response topic, the error topic and the trigger.
	names [4]string
}

func (c connector) headers(request http.Header) [][2]string {
	spec := &c.trigger.Spec
	for i, value := range []string{c.topic, spec.ResponseTopic, spec.ErrorTopic, c.trigger.Name} {
		if request[c.names[i]] == nil {
			request.Set(c.names[i], value)
		}
	}
	if request["Content-Type"] == nil && spec.ContentType != "" {
		request.Set("Content-Type", spec.ContentType)
	}
	return nil
}

func (connector) succeeded(status int) bool { return status/100 == 2 }

func (c connector) report(f failure) message {
	namespace := strings.TrimPrefix(c.trigger.Namespace+"/", "default/")
	endpoint := "http://router.fission/fission-function/" + namespace + c.trigger.Spec.FunctionReference.Name
	body, _ := json.Marshal(map[string]any{
		"FunctionHTTPRequest": map[string]any{
			"Message":      string(f.body),
			"HTTPEndpoint": endpoint,
			"Headers":      f.request,
		},
		"FunctionHTTPResponse": map[string]any{
			"ResponseBody": string(f.answer), "StatusCode": f.status,
			"ErrorString": fmt.Sprintf("request returned failure: %d. http_endpoint: %s, source: %s",
				f.status, endpoint, c.trigger.Name),
		},
	})
	return message{body: body}
}

// isForwarded reports whether a header, given by its canonical name, is copied between a message and HTTP. The others
// describe a connection, or would control Tenon: Prefer could make it store a call instead of making it.
func isForwarded(name string) bool {
	switch name {
	case "Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Prefer",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return false
	}
	return !strings.HasPrefix(name, "X-Tenon-")
}

// requestHeader returns a message's headers for the call. It leaves out what HTTP cannot carry, such as binary values.
func requestHeader(m message) http.Header {
	header := http.Header{}
	for _, h := range m.headers {
		name := http.CanonicalHeaderKey(h[0])
		if isForwarded(name) && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(h[1]) {
			header[name] = append(header[name], h[1])
		}
	}
	return header
}

func responseHeaders(answer http.Header) (headers [][2]string) {
	for _, name := range slices.Sorted(maps.Keys(answer)) {
		for _, value := range answer[name] {
			if isForwarded(name) {
				headers = append(headers, [2]string{name, value})
			}
		}
	}
	return headers
}

// withTraceContext adds the request's trace context to m, unless m has its own. So what Tenon
// publishes continues the trace of the message that caused it.
func withTraceContext(m message, request http.Header) message {
	if slices.ContainsFunc(m.headers, func(h [2]string) bool { return h[0] == "Traceparent" }) {
		return m
	}
	for _, name := range []string{"traceparent", "tracestate"} {
		if value := request.Get(name); value != "" {
			m.headers = append(m.headers, [2]string{name, value})
		}
	}
	return m
}
