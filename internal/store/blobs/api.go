package blobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const (
	releasePath = "/release"
	usagePath   = "/usage"
	// sumHeader has an archive's SHA-256, in the answer to a HEAD and in a PUT.
	sumHeader = "X-Tenon-Sha256"
	// maxReleaseBody bounds the JSON of a request from another role. It fits a list of 25,000 archives.
	maxReleaseBody = 4 << 20
)

var (
	errNoFile = errors.New("send the archive as the multipart field uploadfile, with its length in X-File-Size")
	errNoList = errors.New("send a JSON list of archives")
)

// ServeHTTP is Fission's storage API, for the operator. It checks no credential; whoever mounts it must.
func (k *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query().Get("id")
	id, err := k.resolve(r.Context(), asked)
	switch {
	case err != nil:
	case r.Method == http.MethodPut:
		err = k.Restore(r.Context(), asked, r.Header.Get(sumHeader), r.Body)
		_, _ = Copy(io.Discard, r.Body) // unread, it would reset the connection, and that ends a port-forward
	case r.Method == http.MethodPost:
		err = k.receive(w, r)
	case r.Method == http.MethodGet && id == "":
		var ids []string
		ids, err = k.List(r.Context())
		if err == nil {
			writeJSON(w, ids)
		}
	case r.Method == http.MethodGet:
		err = k.send(w, r, id)
	case r.Method == http.MethodHead:
		err = k.describe(w, r, id)
	case r.Method == http.MethodDelete:
		err = k.Delete(r.Context(), id)
	default:
		w.Header().Set("Allow", "DELETE, GET, HEAD, POST, PUT")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	}
	writeError(w, err)
}

// ForRoles returns the API that a [Client] in another role calls. It can neither list archives nor delete one outright.
func (k *Store) ForRoles() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET " + Path:                k.serveArchive,
		"POST " + Path:               k.receive,
		"POST " + Path + releasePath: k.serveRelease,
		"POST " + Path + usagePath:   k.serveUsage,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { writeError(w, handle(w, r)) })
	}
	return mux
}

func (k *Store) serveRelease(w http.ResponseWriter, r *http.Request) error {
	var archives []fissionv1.Blob
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReleaseBody)).Decode(&archives); err != nil {
		return fmt.Errorf("%w: %w", errNoList, err)
	}
	return k.Release(r.Context(), archives)
}

func (k *Store) serveUsage(w http.ResponseWriter, r *http.Request) error {
	var query UsageQuery
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReleaseBody)).Decode(&query); err != nil {
		return fmt.Errorf("%w: %w", errNoList, err)
	}
	usage, err := k.Usage(r.Context(), query)
	if err == nil {
		writeJSON(w, usage)
	}
	return err
}

// writeError answers with the status for an error, which refusalIn turns back. For nil it writes nothing.
func writeError(w http.ResponseWriter, err error) {
	exceeded, overQuota := errors.AsType[*QuotaError](err)
	switch {
	case overQuota:
		body, _ := json.Marshal(exceeded) // plain data
		http.Error(w, string(body), http.StatusForbidden)
	case errors.Is(err, ErrErasing):
		http.Error(w, err.Error(), http.StatusTooManyRequests)
	case errors.Is(err, datadir.ErrDiskFull):
		http.Error(w, err.Error(), http.StatusInsufficientStorage)
	case errors.Is(err, ErrNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, ErrTooLarge):
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	case errors.Is(err, ErrUnavailable):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, ErrDiffers):
		http.Error(w, err.Error(), http.StatusConflict)
	case errors.Is(err, errNoFile), errors.Is(err, errNoList), errors.Is(err, errNoID), errors.Is(err, errWrongSum):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (k *Store) receive(w http.ResponseWriter, r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil || r.Header.Get("X-File-Size") == "" {
		return errNoFile
	}
	size, _ := strconv.ParseInt(r.Header.Get("X-File-Size"), 10, 64)
	if size > unzip.MaxPacked {
		return ErrTooLarge
	}
	for {
		part, err := parts.NextPart()
		if err != nil {
			return errNoFile
		}
		if part.FormName() != "uploadfile" {
			continue
		}
		id, err := k.receivePart(r, size, part)
		if errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, ErrUnavailable) {
			return fmt.Errorf("the upload was cut short; %w", errNoFile)
		}
		if err == nil {
			writeJSON(w, map[string]string{"id": id})
		}
		return err
	}
}

// receivePart stores an upload, and charges it to the namespace in the query. The operator's uploads name no namespace.
func (k *Store) receivePart(r *http.Request, size int64, part io.Reader) (id string, err error) {
	query := r.URL.Query()
	q := Quota{Namespace: query.Get("namespace")}
	q.Limit, _ = strconv.ParseInt(query.Get("limit"), 10, 64)
	if q.Namespace == "" || size < 0 {
		id, _, err = k.Put(r.Context(), part)
	} else {
		id, _, err = k.putWithin(r.Context(), q, size, part)
	}
	// Read to the form's end first. An earlier response, even a successful one, would cut the client off while it
	// writes.
	if !errors.Is(err, ErrTooLarge) {
		_, _ = Copy(io.Discard, part)
	}
	return id, err
}

func (k *Store) serveArchive(w http.ResponseWriter, r *http.Request) error {
	return k.send(w, r, r.URL.Query().Get("id"))
}

func (k *Store) describe(w http.ResponseWriter, r *http.Request, id string) error {
	if err := k.send(w, r, id); err != nil {
		return err
	}
	sum, err := k.sum(r.Context(), id)
	w.Header().Set(sumHeader, sum)
	return err
}

func (k *Store) send(w http.ResponseWriter, r *http.Request, id string) error {
	content, err := k.Open(r.Context(), id)
	if err != nil {
		return err
	}
	defer content.Close()
	// The type is "local" with S3 too. For "s3", Fission's CLI would write the bucket's public address into the
	// Package.
	w.Header().Set("X-Fission-Storagetype", "local")
	w.Header().Set("Content-Type", "application/octet-stream")
	if r.Method == http.MethodGet {
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler) // so that the client never takes a part for the whole archive
		}
	}
	return nil
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
