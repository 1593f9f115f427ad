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
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// maxHead bounds a Selection or a Plan. Either takes about 120 bytes for each tenant.
	maxHead = 128 << 20
	// importsBytes holds the marks of about 400,000 imported tenants.
	importsBytes = 64 << 20
	idSubject    = "id"
)

// Server exports and imports records. It checks no credential, so it must be mounted behind the operator's token.
type Server struct {
	mux    *http.ServeMux
	usage  usage.Backup
	trail  *audit.Trail
	calls  *async.Store
	owners account.Records
	// imports holds the id of the installation's streams, and the marks of imported calls: see markSubject.
	imports *stream.Stream
	// importing lets one import run at a time.
	importing sync.Mutex
}

// NewServer returns a server. It makes no request to JetStream yet, and starts no goroutine.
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

// isSubjectToken reports whether a name or UID is safe to use as one token of a NATS subject.
func isSubjectToken[T ~string](text T) bool { return len(validation.IsDNS1123Label(string(text))) == 0 }

func writeResult(w http.ResponseWriter, value any, err error) {
	if err != nil {
		apierror.New(http.StatusServiceUnavailable, "%v", err).Write(w)
		return
	}
	admin.WriteJSON(w, value)
}

func (s *Server) serveOwner(w http.ResponseWriter, r *http.Request) {
	if !isSubjectToken(r.PathValue("name")) {
		apierror.New(http.StatusBadRequest, "that is no name of a tenant").Write(w)
		return
	}
	record, err := s.owners.Get(r.Context(), r.PathValue("name"))
	writeResult(w, record, err)
}

// id returns the random id of the installation's streams, which it creates on first use.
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
		valid = valid && isSubjectToken(name) && isSubjectToken(uid)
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
	source.Streams, err = s.id(r.Context())
	if err == nil {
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
		if exists { // the export has the Namespace, which holds the other fields
			record = account.Record{Revoked: record.Revoked, Forgotten: record.Forgotten}
		}
		return write(Owner, name, record)
	})
}
