package worker

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

// These bound what a worker can make the controller hold.
const (
	// maxInstances is the most that one worker is given, whatever it offers.
	maxInstances = 10_000
	// maxReport is the most bytes in a hello or a report.
	maxReport = 16 << 20
	// maxMemory keeps sums of workers' memory from overflowing.
	maxMemory = 1 << 50
	// maxSentence and maxDetail are the most bytes of a short text, and of an instance's last output.
	maxSentence = 512
	maxDetail   = 8 << 10
)

var (
	// An ID becomes part of a path, and the TLS server name in a router.
	validID = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
	// A reason goes into conditions and Events.
	validReason = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)
)

// reportReader decodes the answer to [wire.Follow], and returns only values that are within bounds.
type reportReader struct {
	limit   io.LimitedReader
	decoder *json.Decoder
}

func newReportReader(body io.Reader) *reportReader {
	r := &reportReader{limit: io.LimitedReader{R: body}}
	r.decoder = json.NewDecoder(&r.limit)
	return r
}

func (r *reportReader) decode(message any) error {
	r.limit.N = maxReport
	err := r.decoder.Decode(message)
	if err != nil && r.limit.N == 0 {
		return fmt.Errorf("the worker sent a report of over %d bytes", maxReport)
	}
	return err
}

func (r *reportReader) hello() (wire.Hello, error) {
	var message struct {
		wire.Hello
		Instances instanceList
	}
	if err := r.decode(&message); err != nil {
		return wire.Hello{}, err
	}
	if len(message.Key) != ed25519.PublicKeySize {
		return wire.Hello{}, errors.New("the worker sent no valid key")
	}
	hello := message.Hello
	hello.Status = checkedStatus(hello.Status)
	hello.Instances = message.Instances
	return hello, nil
}

func (r *reportReader) report() (wire.Report, error) {
	var message struct {
		Status  wire.Status
		Changed instanceList
	}
	err := r.decode(&message)
	return wire.Report{Status: checkedStatus(message.Status), Changed: message.Changed}, err
}

// instanceList is decoded one element at a time, since a few bytes of JSON can stand for a large struct.
type instanceList []wire.Instance

func (l *instanceList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first == nil {
		return err
	}
	for decoder.More() {
		var state wire.Instance
		if err := decoder.Decode(&state); err != nil {
			return err
		}
		if !validID.MatchString(state.ID) {
			return fmt.Errorf("the worker named an instance %.80q", state.ID)
		}
		if len(*l) == 2*maxInstances { // an instance may have both closed and gone
			return errors.New("the worker listed more instances than it can have")
		}
		*l = append(*l, state)
	}
	return nil
}

func checkedStatus(s wire.Status) wire.Status {
	s.Instances = min(max(s.Instances, 0), maxInstances)
	s.MaxInstances = min(max(s.MaxInstances, 0), maxInstances)
	s.Paused = min(max(s.Paused, 0), s.Instances)
	s.Memory = min(max(s.Memory, 0), maxMemory)
	s.MaxMemory = min(max(s.MaxMemory, 0), maxMemory)
	s.Problem = cut(s.Problem, maxSentence)
	return s
}

// checkedReason returns a copy that is fit for Events and callers, or nil for nil.
func checkedReason(why *lease.Error) *lease.Error {
	if why == nil {
		return nil
	}
	checked := &lease.Error{
		Reason: "InstanceEnded", Public: cut(why.Public, maxSentence), Detail: cut(why.Detail, maxDetail), Own: why.Own,
		File: cut(why.File, maxSentence), Line: max(why.Line, 0),
	}
	if validReason.MatchString(why.Reason) {
		checked.Reason = why.Reason
	}
	return checked
}

// cut returns a copy of at most limit bytes of text, in valid UTF-8.
func cut(text string, limit int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), limit)], ""))
}
