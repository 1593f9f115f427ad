package stream

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// requestTimeout bounds each request.
	requestTimeout = 10 * time.Second
	// idMemory is how long the server knows the id of a message.
	idMemory = 2 * time.Minute

	namePrefix, subjectPrefix = "TENON_", "tenon."
)

// Config describes a stream. The oldest messages go when it reaches a limit.
type Config struct {
	// Name is one word in lower case. The stream "logs" is TENON_LOGS on the
	// server, takes the subjects tenon.logs.>, and tells of them on tenon.new.logs.>.
	Name     string
	MaxBytes int64
	// MaxAge is 0 for no limit.
	MaxAge time.Duration
	// MaxPerSubject has each subject keep its newest so many. 0 is no limit.
	MaxPerSubject int64
	// Queue refuses new messages at MaxBytes, and keeps the old.
	Queue bool
	// Rising numbers messages from the clock, so that a stream which is lost and made again repeats no number.
	Rising bool
	// Bulk stops its writes first as the disk fills, so that it cannot take the room of the API or other streams.
	Bulk bool
}

// Stream is a durable sequence of messages, which is made when it is first used.
// Its subjects are relative to its own, and a filter is one that may have wildcards.
// It makes no consumer, so a reader at rest costs the server nothing.
type Stream struct {
	conn           *Conn
	config         jetstream.StreamConfig
	prefix, notice string
	rising, bulk   bool
	// known is set while the stream is believed to exist.
	known atomic.Pointer[jetstream.Stream]
}

// Stream asks nothing of the server yet.
func (c *Conn) Stream(config Config) *Stream {
	s := &Stream{conn: c, prefix: subjectPrefix + config.Name + ".", notice: "tenon.new." + config.Name + ".", rising: config.Rising}
	s.bulk = config.Bulk
	s.config = jetstream.StreamConfig{
		Name: namePrefix + strings.ToUpper(config.Name), Subjects: []string{s.prefix + ">"}, Replicas: c.replicas,
		Storage: jetstream.FileStorage, MaxBytes: config.MaxBytes, MaxAge: config.MaxAge, Duplicates: min(idMemory, config.MaxAge),
		MaxMsgsPerSubject: config.MaxPerSubject, AllowDirect: true,
		RePublish: &jetstream.RePublish{Source: s.prefix + ">", Destination: s.notice + ">", HeadersOnly: true},
	}
	if config.Queue {
		s.config.Discard = jetstream.DiscardNew
	}
	return s
}

// use runs a request on a stream that exists. After a failure it looks again, since
// the server may have lost its files.
func (s *Stream) use(ctx context.Context, request func(context.Context, jetstream.Stream) error) error {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer context.AfterFunc(s.conn.session.Load().Context, cancel)()
	if err := s.conn.check(bounded); err != nil {
		return err
	}
	known := s.known.Load()
	if known == nil {
		found, err := s.conn.js.Stream(bounded, s.config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			found, err = s.create(bounded)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another has just made it
			found, err = s.conn.js.Stream(bounded, s.config.Name)
		}
		if err != nil {
			return err
		}
		known = &found
		s.known.Store(known)
	}
	err := request(bounded, *known)
	if err != nil && ctx.Err() == nil && !IsConflict(err) {
		s.known.Store(nil)
	}
	return err
}

func (s *Stream) create(ctx context.Context) (jetstream.Stream, error) {
	if err := s.conn.askRoom(ctx, essential); err != nil {
		return nil, err
	}
	config := s.config
	if s.rising {
		config.FirstSeq = uint64(time.Now().UnixMicro())
	}
	return s.conn.js.CreateStream(ctx, config)
}

// Configure gives a stream that already exists this process's limits. Its replicas are [Conn.KeepReplicas]'s to change.
func (s *Stream) Configure(ctx context.Context) error {
	return s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		if err := s.conn.askRoom(ctx, ordinary); err != nil {
			return err
		}
		s.conn.configuring.Lock()
		defer s.conn.configuring.Unlock()
		found, err := s.conn.js.Stream(ctx, s.config.Name)
		if err != nil {
			return err
		}
		config := s.config
		config.Replicas = found.CachedInfo().Config.Replicas
		config.FirstSeq = found.CachedInfo().Config.FirstSeq
		_, err = s.conn.js.UpdateStream(ctx, config)
		return err
	})
}

// Append stores a message and returns its sequence number. One that is sent again
// under the same id within two minutes is stored once.
func (s *Stream) Append(ctx context.Context, subject, id string, data []byte) (uint64, error) {
	return s.publish(ctx, subject, data, jetstream.WithMsgID(id))
}

// Swap is Append that fails unless the subject's newest message has the sequence number last, which is 0 for none.
func (s *Stream) Swap(ctx context.Context, subject string, last uint64, data []byte) (uint64, error) {
	return s.publish(ctx, subject, data, jetstream.WithExpectLastSequencePerSubject(last))
}

// SwapAmong is Swap for a thing whose subject changes: last is that of the newest message that matches filter.
func (s *Stream) SwapAmong(ctx context.Context, filter, subject string, last uint64, data []byte) (uint64, error) {
	return s.publish(ctx, subject, data, jetstream.WithExpectLastSequenceForSubject(last, s.prefix+filter))
}

func (s *Stream) publish(ctx context.Context, subject string, data []byte, condition jetstream.PublishOpt) (sequence uint64, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		if err := s.conn.askRoom(ctx, s.classOf(ctx)); err != nil {
			return err
		}
		ack, err := s.conn.js.Publish(ctx, s.prefix+subject, data, condition, jetstream.WithRetryAttempts(0))
		if err == nil {
			sequence = ack.Sequence
		}
		return err
	})
	return sequence, err
}

// State says what a stream holds. First is past Last if that is nothing.
type State struct{ First, Last, Bytes uint64 }

// State asks the server.
func (s *Stream) State(ctx context.Context) (state State, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		found, err := s.conn.js.Stream(ctx, s.config.Name) // Info would write to a handle that is shared
		if err == nil {
			held := found.CachedInfo().State
			state = State{First: max(held.FirstSeq, 1), Last: held.LastSeq, Bytes: held.Bytes}
		}
		return err
	})
	return state, err
}

// Purge deletes the messages that match and come before a sequence number, or with 0 all that match.
func (s *Stream) Purge(ctx context.Context, filter string, before uint64) error {
	return s.use(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		if err := s.conn.askRoom(ctx, essential); err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSubject(s.prefix+filter), jetstream.WithPurgeSequence(before))
	})
}

// Watch rings when a message that matches has been stored, until stop. It misses
// those that come while the connection is down.
func (s *Stream) Watch(ctx context.Context, filter string) (bell <-chan struct{}, stop func(), err error) {
	if err := s.conn.check(ctx); err != nil {
		return nil, nil, err
	}
	rung := make(chan struct{}, 1)
	subscription, err := s.conn.nats.Subscribe(s.notice+filter, func(*nats.Msg) { ring(rung) })
	return rung, func() { _ = subscription.Unsubscribe() }, err
}
