package stream

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// The server's codes for which the client library has no name.
const (
	codeStoreFailed jetstream.ErrorCode = 10077
	codeNotDeleted  jetstream.ErrorCode = 10057
	codeNoSequence  jetstream.ErrorCode = 10043
	// codeSwapUnderWay comes from a replicated stream, while another Swap of the same subject has not been applied yet.
	codeSwapUnderWay jetstream.ErrorCode = 10164
)

func hasCode(err error, code jetstream.ErrorCode, text string) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && e.ErrorCode == code && strings.Contains(e.Description, text)
}

// IsConflict reports whether a Swap failed because another came first.
func IsConflict(err error) bool {
	return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, "") || hasCode(err, codeSwapUnderWay, "")
}

// IsFull reports whether a stream with Config.Queue refused a message because it has reached MaxBytes.
func IsFull(err error) bool { return hasCode(err, codeStoreFailed, "maximum bytes") }

// request calls an operation of JetStream's API on this stream, and decodes the reply.
func (s *Stream) request(ctx context.Context, operation string, body, into any) error {
	data, _ := json.Marshal(body) // plain data
	reply, err := s.conn.nats.RequestWithContext(ctx, s.apiSubject(operation), data)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply.Data, into)
}

func (s *Stream) apiSubject(operation string) string {
	return jetstream.DefaultAPIPrefix + operation + "." + s.config.Name
}

// Latest returns the newest message that matches, or nil. Unlike Last, which a replica that lags may answer, it asks
// the stream's leader.
func (s *Stream) Latest(ctx context.Context, filter string) (found *Message, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		var answer struct {
			Error   *jetstream.APIError
			Message struct {
				Subject string
				Seq     uint64
				Data    []byte
			}
		}
		err := s.request(ctx, "STREAM.MSG.GET", query{Last: s.prefix + filter}, &answer)
		switch {
		case err != nil:
			return err
		case answer.Error == nil:
			subject := strings.TrimPrefix(answer.Message.Subject, s.prefix)
			found = &Message{Sequence: answer.Message.Seq, Data: answer.Message.Data, Subject: subject}
		case answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound:
			return answer.Error
		}
		return nil
	})
	return found, err
}

// Index is what the server can report about a stream without reading a message.
type Index struct {
	Subjects []string
	// Bytes is what the whole stream holds, and MaxBytes its limit on the server, which is below 0 for none.
	Bytes, MaxBytes int64
}

// Index returns the subjects that match and have a message, in no order.
func (s *Stream) Index(ctx context.Context, filter string) (index Index, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		own, err := s.conn.js.Stream(ctx, s.config.Name) // Info would write to a handle that is shared
		if err != nil {
			return err
		}
		info, err := own.Info(ctx, jetstream.WithSubjectFilter(s.prefix+filter))
		if err != nil {
			return err
		}
		index = Index{Bytes: int64(info.State.Bytes), MaxBytes: info.Config.MaxBytes}
		for subject := range info.State.Subjects {
			index.Subjects = append(index.Subjects, strings.TrimPrefix(subject, s.prefix))
		}
		return nil
	})
	return index, err
}

// Delete removes one message, if it is still there.
func (s *Stream) Delete(ctx context.Context, sequence uint64) error {
	return s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		if err := s.conn.checkFreeSpace(ctx, essential); err != nil {
			return err
		}
		var answer struct{ Error *jetstream.APIError }
		err := s.request(ctx, "STREAM.MSG.DELETE", map[string]any{"seq": sequence, "no_erase": true}, &answer)
		if err != nil || answer.Error == nil {
			return err
		}
		if hasCode(answer.Error, codeNoSequence, "") || hasCode(answer.Error, codeNotDeleted, "no message found") {
			return nil
		}
		return answer.Error
	})
}
