package stream

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// The most that one Read returns. It stops at the first message that reaches pageBytes.
const pageMessages, pageBytes = 1000, 512 << 10

// Message is a stored message. Its subject is relative to the stream's prefix.
type Message struct {
	Sequence uint64
	ID       string
	Data     []byte
	Subject  string
}

// query is a request to JetStream's direct get, for whose batches the client library has no call.
type query struct {
	From     uint64 `json:"seq,omitempty"`
	Next     string `json:"next_by_subj,omitempty"`
	Last     string `json:"last_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`
}

// Read returns a page of the messages that match, from a sequence number on. It is empty at the end.
func (s *Stream) Read(ctx context.Context, filter string, from uint64) ([]Message, error) {
	return s.get(ctx, query{From: from, Next: s.prefix + filter, Batch: pageMessages, MaxBytes: pageBytes})
}

// ReadAll is Read with no filter. It is faster than the filter ">", since for each page with a filter the server goes
// through all of the stream's subjects.
func (s *Stream) ReadAll(ctx context.Context, from uint64) ([]Message, error) {
	return s.get(ctx, query{From: from, Batch: pageMessages, MaxBytes: pageBytes})
}

// Each visits every message that matches, oldest first, until visit fails.
func (s *Stream) Each(ctx context.Context, filter string, visit func(Message) error) error {
	read := func(from uint64) ([]Message, error) { return s.Read(ctx, filter, from) }
	return visitPages(1, math.MaxUint64, read, visit)
}

// Scan visits the messages of all subjects, oldest first, until visit fails. It starts at the sequence number first,
// and stops after the page that reaches last.
func (s *Stream) Scan(ctx context.Context, first, last uint64, visit func(Message) error) error {
	read := func(from uint64) ([]Message, error) { return s.ReadAll(ctx, from) }
	return visitPages(first, last, read, visit)
}

func visitPages(first, last uint64, read func(from uint64) ([]Message, error), visit func(Message) error) error {
	for from := first; from <= last; {
		page, err := read(from)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, message := range page {
			if err := visit(message); err != nil {
				return err
			}
			from = message.Sequence + 1
		}
	}
	return nil
}

// Next returns the first message that matches, from a sequence number on, or nil.
func (s *Stream) Next(ctx context.Context, filter string, from uint64) (*Message, error) {
	return only(s.get(ctx, query{From: from, Next: s.prefix + filter}))
}

// Last returns the newest message that matches, or nil.
func (s *Stream) Last(ctx context.Context, filter string) (*Message, error) {
	return only(s.get(ctx, query{Last: s.prefix + filter}))
}

// Search is a binary search, like sort.Search, over the messages that match, up to the sequence number last. reached
// must be false for the older messages and true for the rest. Search returns a sequence number that is above all of
// the former, and not above any of the latter.
func (s *Stream) Search(ctx context.Context, filter string, last uint64, reached func(Message) bool) (uint64, error) {
	low, high := uint64(1), last+1
	for probe := low; low < high; probe = low + (high-low)/2 {
		found, err := s.Next(ctx, filter, probe)
		switch {
		case err != nil:
			return 0, err
		case found == nil || found.Sequence >= high || reached(*found):
			high = probe
		default:
			low = found.Sequence + 1
		}
	}
	return low, nil
}

func only(messages []Message, err error) (*Message, error) {
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	return &messages[0], nil
}

func (s *Stream) get(ctx context.Context, q query) (messages []Message, err error) {
	err = s.use(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		conn := s.conn.nats
		replies, err := conn.SubscribeSync(conn.NewInbox())
		if err != nil {
			return err
		}
		defer func() { _ = replies.Unsubscribe() }()
		request, _ := json.Marshal(q) // plain data
		if err := conn.PublishRequest(s.apiSubject("DIRECT.GET"), replies.Subject, request); err != nil {
			return err
		}
		for q.Batch > 0 || len(messages) == 0 {
			reply, err := replies.NextMsgWithContext(ctx)
			if err != nil {
				return err
			}
			switch status := reply.Header.Get("Status"); status {
			case "": // a message
			case "204", "404": // the end of the batch, or no message that matches
				return nil
			default:
				return fmt.Errorf("JetStream answers %s %s", status, reply.Header.Get("Description"))
			}
			sequence, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
			if err != nil {
				return fmt.Errorf("JetStream answers with no sequence number: %w", err)
			}
			messages = append(messages, Message{
				Sequence: sequence, ID: reply.Header.Get(jetstream.MsgIDHeader), Data: reply.Data,
				Subject: strings.TrimPrefix(reply.Header.Get(jetstream.SubjectHeader), s.prefix),
			})
		}
		return nil
	})
	return messages, err
}
