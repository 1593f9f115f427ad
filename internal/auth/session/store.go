package session

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// ErrEnded is the cause of the refusal for a session that was signed out, has expired, or never was.
var ErrEnded = errors.New("the session has ended")

// Ended returns the refusal for a visitor who has no session.
func Ended() error {
	const message = "you are signed out; sign in again"
	return &apierror.Error{Status: http.StatusUnauthorized, Message: message, Cause: ErrEnded}
}

func unavailable(cause error) error {
	return apierror.Unavailable("the storage that keeps sessions", cause)
}

// Store keeps sessions. It caches nothing: each read asks the stream's leader. Its errors are [apierror.Error] values.
type Store struct {
	stream *stream.Stream
	secret []byte
	size   int64
	log    *slog.Logger

	// evicting lets writes that find the stream full share one eviction.
	evicting singleflight.Group
	// rates limits each owner's writes.
	rates fair.Buckets[string]
}

// NewStore returns a store that shares its sessions with every other of the same JetStream and operator's token.
func NewStore(conn *stream.Conn, operatorToken string, log *slog.Logger) *Store {
	return newStore(conn, operatorToken, totalBytes, log)
}

func newStore(conn *stream.Conn, operatorToken string, size int64, log *slog.Logger) *Store {
	config := stream.Config{Name: "sessions", MaxBytes: size, MaxAge: Lifetime, MaxPerSubject: 1, Queue: true}
	return &Store{stream: conn.Stream(config), secret: []byte(operatorToken), size: size, log: log}
}

// Create begins a session, and sets its Until. owner names whose share of the store it counts against.
func (s *Store) Create(ctx context.Context, owner string, session *Session) (Key, error) {
	key := s.newKey(owner)
	if err := s.allow(key.Owner); err != nil {
		return Key{}, err
	}
	session.Until = time.Now().Add(Lifetime)
	if err := s.write(ctx, key, 0, session); err != nil {
		return Key{}, err
	}
	// The trim ignores cancellation, or a caller could keep more than MaxPerOwner sessions by hanging up.
	if err := s.trim(context.WithoutCancel(ctx), key.Owner); err != nil {
		s.log.Warn("a person's oldest sessions stay until the next sign-in", "error", err)
	}
	return key, nil
}

// Get returns a session as it is stored, and renews nothing.
func (s *Store) Get(ctx context.Context, key Key) (*Session, error) {
	session, _, err := s.read(ctx, key)
	return session, err
}

// Update changes a session. It calls change again if another console has written first.
func (s *Store) Update(ctx context.Context, key Key, change func(*Session)) (*Session, error) {
	if err := s.allow(key.Owner); err != nil {
		return nil, err
	}
	return s.update(ctx, key, change)
}

func (s *Store) update(ctx context.Context, key Key, change func(*Session)) (*Session, error) {
	for {
		session, sequence, err := s.read(ctx, key)
		if err != nil {
			return nil, err
		}
		change(session)
		err = s.write(ctx, key, sequence, session)
		if err == nil {
			return session, nil
		}
		if !stream.IsConflict(err) {
			return nil, err
		}
	}
}

// Delete ends a session, and returns its last state, or nil if there was none.
func (s *Store) Delete(ctx context.Context, key Key) (*Session, error) {
	var last *Session
	// A write can replace the record between the read and the deletion, so this goes on until none is left.
	// After that no write can succeed, since each names the record that it replaces.
	for {
		record, err := s.stream.Latest(ctx, s.subject(key))
		if err != nil {
			return nil, unavailable(err)
		}
		if record == nil {
			return last, nil
		}
		last = s.decrypt(key, record.Data)
		if err := s.stream.Delete(ctx, record.Sequence); err != nil {
			return nil, unavailable(err)
		}
	}
}

// read returns a session, and the sequence number that a write must name to replace it.
func (s *Store) read(ctx context.Context, key Key) (*Session, uint64, error) {
	record, err := s.stream.Latest(ctx, s.subject(key))
	if err != nil {
		return nil, 0, unavailable(err)
	}
	if record == nil {
		return nil, 0, Ended()
	}
	session := s.decrypt(key, record.Data)
	if session == nil || session.expired(time.Now()) {
		return nil, 0, Ended()
	}
	return session, record.Sequence, nil
}

// write stores a session in place of the record with the sequence number replaces, which is 0 for a new session. If
// another write came first, stream.IsConflict is true of the error.
func (s *Store) write(ctx context.Context, key Key, replaces uint64, session *Session) error {
	record := s.encrypt(key, session)
	if len(record) > maxRecord {
		return apierror.Invalid("the token and its groups take more than a session's %d KiB; "+
			"have the provider give fewer groups, or use the API", maxRecord>>10)
	}
	ctx = datadir.WithReserve(ctx) // freeing a full disk begins with a sign-in
	_, err := s.stream.Swap(ctx, s.subject(key), replaces, record)
	for try := 0; stream.IsFull(err) && try < evictionTries; try++ {
		err = s.evictLargest(ctx)
		if err == nil {
			_, err = s.stream.Swap(ctx, s.subject(key), replaces, record)
		}
	}
	if err != nil {
		return unavailable(err)
	}
	return nil
}
