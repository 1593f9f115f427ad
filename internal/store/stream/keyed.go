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
	codeStoreFailed, codeNotDeleted, codeNoSequence jetstream.ErrorCode = 10077, 10057, 10043
	// codeSwapUnderWay is a replicated stream's, while another Swap of the same has not been applied yet.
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

// IsFull reports whether a Queue refused a message for its MaxBytes.
func IsFull(err error) bool { return hasCode(err, codeStoreFailed, "maximum bytes") }

// Latest is Last as the stream's leader has it. Any replica may answer Last, also one that lags.
func (s *Stream) Latest(ctx context.Context, filter string) (found *Message, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		request, _ := json.Marshal(query{Last: s.prefix + filter}) // plain data
		reply, err := s.conn.nats.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+s.config.Name, request)
		if err != nil {
			return err
		}
		var answer struct {
			Error   *jetstream.APIError
			Message struct {
				Subject string
				Seq     uint64
				Data    []byte
			}
		}
		switch err := json.Unmarshal(reply.Data, &answer); {
		case err != nil:
			return err
		case answer.Error == nil:
			found = &Message{Sequence: answer.Message.Seq, Data: answer.Message.Data, Subject: strings.TrimPrefix(answer.Message.Subject, s.prefix)}
		case answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound:
			return answer.Error
		}
		return nil
	})
	return found, err
}

// Index is what the server knows without reading a message.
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
		if err := s.conn.askRoom(ctx, essential); err != nil {
			return err
		}
		request, _ := json.Marshal(map[string]any{"seq": sequence, "no_erase": true}) // plain data
		reply, err := s.conn.nats.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.DELETE."+s.config.Name, request)
		if err != nil {
			return err
		}
		var answer struct{ Error *jetstream.APIError }
		if err := json.Unmarshal(reply.Data, &answer); err != nil || answer.Error == nil {
			return err
		}
		if hasCode(answer.Error, codeNoSequence, "") || hasCode(answer.Error, codeNotDeleted, "no message found") {
			return nil
		}
		return answer.Error
	})
}
