// Package stream stores messages durably in JetStream: in Tenon's own [Server], or in the operator's NATS servers.
//
// A [Stream] is created on first use, and is read without consumers, so an idle reader costs the server nothing.
// Tenon's own server acknowledges a message only once it is on the disk, and recovers from a full disk by itself.
package stream

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// requestTimeout bounds each request.
	requestTimeout = 10 * time.Second
	// duplicateWindow is how long the server remembers the id of a message, to drop duplicates.
	duplicateWindow = 2 * time.Minute

	namePrefix, subjectPrefix = "TENON_", "tenon."
)

// Config describes a stream. Unless Queue is set, a stream that reaches a limit drops its oldest messages.
type Config struct {
	// Name is one word in lower case. The stream "logs" is TENON_LOGS on the server, stores the subjects tenon.logs.>,
	// and announces each new message on tenon.new.logs.>.
	Name     string
	MaxBytes int64
	// MaxAge is 0 for no limit.
	MaxAge time.Duration
	// MaxPerSubject is how many messages each subject keeps, the newest. 0 is no limit.
	MaxPerSubject int64
	// Queue refuses new messages at MaxBytes, and keeps the old.
	Queue bool
	// Rising numbers messages from the clock, so that a stream which is lost and made again repeats no number.
	Rising bool
	// Bulk makes this stream's writes stop first as the disk fills, which leaves space for the Kubernetes API and the
	// other streams.
	Bulk bool
}

// Stream is a durable sequence of messages, which is created on the server when it is first used. The subjects in its
// methods are relative to the stream's prefix. A filter is a subject that may have wildcards.
type Stream struct {
	conn                   *Conn
	config                 jetstream.StreamConfig
	prefix, announcePrefix string
	rising, bulk           bool
	// known is set while the stream is believed to exist.
	known atomic.Pointer[jetstream.Stream]
}

// Stream returns a handle for a stream. It makes no request yet.
func (c *Conn) Stream(config Config) *Stream {
	s := &Stream{
		conn: c, prefix: subjectPrefix + config.Name + ".", announcePrefix: "tenon.new." + config.Name + ".",
		rising: config.Rising, bulk: config.Bulk,
	}
	s.config = jetstream.StreamConfig{
		Name: namePrefix + strings.ToUpper(config.Name), Subjects: []string{s.prefix + ">"}, Replicas: c.replicas,
		Storage: jetstream.FileStorage, MaxBytes: config.MaxBytes, MaxAge: config.MaxAge,
		Duplicates:        min(duplicateWindow, config.MaxAge),
		MaxMsgsPerSubject: config.MaxPerSubject, AllowDirect: true,
		RePublish: &jetstream.RePublish{Source: s.prefix + ">", Destination: s.announcePrefix + ">", HeadersOnly: true},
	}
	if config.Queue {
		s.config.Discard = jetstream.DiscardNew
	}
	return s
}

// use runs a request with a timeout, after creating the stream if need be. After a failure, the next request checks
// again that the stream exists, since the server may have lost its files.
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
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another process has just made it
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
	if err := s.conn.checkFreeSpace(ctx, essential); err != nil {
		return nil, err
	}
	config := s.config
	if s.rising {
		config.FirstSeq = uint64(time.Now().UnixMicro())
	}
	return s.conn.js.CreateStream(ctx, config)
}

// Configure applies this handle's limits to a stream that may exist already. It leaves the number of replicas to
// [Conn.KeepReplicas].
func (s *Stream) Configure(ctx context.Context) error {
	return s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		if err := s.conn.checkFreeSpace(ctx, ordinary); err != nil {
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

// SwapAmong is Swap for a record whose subject changes: last is the sequence number of the newest message that matches
// filter.
func (s *Stream) SwapAmong(ctx context.Context, filter, subject string, last uint64, data []byte) (uint64, error) {
	return s.publish(ctx, subject, data, jetstream.WithExpectLastSequenceForSubject(last, s.prefix+filter))
}

func (s *Stream) publish(
	ctx context.Context, subject string, data []byte, condition jetstream.PublishOpt,
) (sequence uint64, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		if err := s.conn.checkFreeSpace(ctx, s.classOf(ctx)); err != nil {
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

// State has a stream's first and last sequence numbers, and its size. In an empty stream First is above Last.
type State struct{ First, Last, Bytes uint64 }

// State returns the stream's current state.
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
		if err := s.conn.checkFreeSpace(ctx, essential); err != nil {
			return err
		}
		return stream.Purge(ctx, jetstream.WithPurgeSubject(s.prefix+filter), jetstream.WithPurgeSequence(before))
	})
}

// Watch signals on the returned channel when a message that matches has been stored, until stop is called. Signals that
// are not received yet merge into one. It misses messages that are stored while the connection is down.
func (s *Stream) Watch(ctx context.Context, filter string) (stored <-chan struct{}, stop func(), err error) {
	if err := s.conn.check(ctx); err != nil {
		return nil, nil, err
	}
	signal := make(chan struct{}, 1)
	subscription, err := s.conn.nats.Subscribe(s.announcePrefix+filter, func(*nats.Msg) { lifecycle.Notify(signal) })
	return signal, func() { _ = subscription.Unsubscribe() }, err
}
