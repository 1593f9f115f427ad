package records

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// maxHead bounds a Selection or a Plan, which takes about 120 bytes for a tenant.
	maxHead = 128 << 20
	// importsBytes holds the marks of about 400,000 imported tenants.
	importsBytes = 64 << 20
	idSubject    = "id"
)

// Server answers the operator, so it goes behind the operator's token.
type Server struct {
	mux    *http.ServeMux
	usage  usage.Backup
	trail  *audit.Trail
	calls  *async.Store
	owners account.Records
	// imports holds the streams' id, and under <from>.<to> when the last export began whose calls were imported.
	imports   *stream.Stream
	importing sync.Mutex
}

// NewServer asks nothing of JetStream yet, and has no goroutine.
func NewServer(conn *stream.Conn, log *slog.Logger) *Server {
	unread := prometheus.NewRegistry() // these stores count only what other roles do with them
	s := &Server{
		mux: http.NewServeMux(), usage: usage.NewBackup(conn), owners: account.NewRecords(conn),
		trail: audit.New(conn, unread, log), calls: async.NewStore(conn, nil, unread, log),
		imports: conn.Stream(stream.Config{Name: "imports", MaxBytes: importsBytes, MaxPerSubject: 1}),
	}
	s.mux.HandleFunc("POST "+Path+"export", s.serveExport)
	s.mux.HandleFunc("POST "+Path+"import", s.serveImport)
	s.mux.HandleFunc("GET "+Path+"owners/{name}", s.serveOwner)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// isWord reports whether a name or UID can be one word of a subject.
func isWord[T ~string](text T) bool { return len(validation.IsDNS1123Label(string(text))) == 0 }

func answer(w http.ResponseWriter, value any, err error) {
	if err != nil {
		apierror.New(http.StatusServiceUnavailable, "%v", err).Write(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func (s *Server) serveOwner(w http.ResponseWriter, r *http.Request) {
	if !isWord(r.PathValue("name")) {
		apierror.New(http.StatusBadRequest, "that is no name of a tenant").Write(w)
		return
	}
	record, err := s.owners.Get(r.Context(), r.PathValue("name"))
	answer(w, record, err)
}

// id returns that of the streams, and makes it the first time.
func (s *Server) id(ctx context.Context) (string, error) {
	for {
		message, err := s.imports.Latest(ctx, idSubject)
		if err != nil {
			return "", err
		}
		if message != nil {
			return string(message.Data), nil
		}
		// A full disk must not keep the operator from making a backup.
		_, err = s.imports.Swap(datadir.WithReserve(ctx), idSubject, 0, []byte(rand.Text()))
		if err != nil && !stream.IsConflict(err) {
			return "", err
		}
	}
}

func (s *Server) serveExport(w http.ResponseWriter, r *http.Request) {
	var selection Selection
	err := json.NewDecoder(io.LimitReader(r.Body, maxHead)).Decode(&selection)
	valid := err == nil
	for name, uid := range selection.Tenants {
		valid = valid && isWord(name) && isWord(uid)
	}
	if !valid {
		apierror.New(http.StatusBadRequest, "send the tenants' names and UIDs as JSON, as tenon export does").Write(w)
		return
	}
	w.Header().Set("Content-Type", "application/jsonl")
	out := bufio.NewWriter(w)
	lines := json.NewEncoder(out)
	write := func(kind, tenant string, data any) error {
		raw, err := json.Marshal(data)
		if err != nil {
			return err
		}
		return lines.Encode(Line{Kind: kind, Tenant: tenant, Data: raw})
	}
	source := Source{Began: time.Now().UTC()}
	if source.Streams, err = s.id(r.Context()); err == nil {
		err = s.export(r.Context(), selection, write)
	}
	// The status has been sent. If these writes fail too, the client misses the last line.
	if err != nil {
		_ = write(failure, "", err.Error())
	} else {
		_ = write(end, "", source)
	}
	_ = out.Flush()
}

type lineWriter func(kind, tenant string, data any) error

func (s *Server) export(ctx context.Context, selection Selection, write lineWriter) error {
	as := func(kind string) func(string, any) error {
		return func(tenant string, data any) error { return write(kind, tenant, data) }
	}
	for _, name := range slices.Sorted(maps.Keys(selection.Tenants)) {
		err := s.calls.Export(ctx, selection.Tenants[name], func(data any) error { return write(Call, name, data) })
		if err != nil {
			return err
		}
	}
	if err := s.usage.Export(ctx, selection.Tenants, selection.All, as(Usage)); err != nil {
		return err
	}
	if err := s.trail.Export(ctx, selection.Tenants, selection.All, as(Audit)); err != nil {
		return err
	}
	return s.owners.Each(ctx, func(name string, record account.Record) error {
		_, exists := selection.Tenants[name]
		if !exists && !selection.All {
			return nil
		}
		if exists { // its Namespace says the rest
			record = account.Record{Revoked: record.Revoked, Forgotten: record.Forgotten}
		}
		return write(Owner, name, record)
	})
}
