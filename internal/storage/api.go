package storage

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
)

// ServeHTTP is Fission's storage API. It checks no credential; whoever mounts it must.
func (a *Archives) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.URL.Query().Get("id")
	var err error
	switch {
	case r.Method == http.MethodPost:
		err = a.upload(w, r)
	case r.Method == http.MethodGet && id == "":
		var ids []string
		if ids, err = a.List(r.Context()); err == nil {
			writeJSON(w, ids)
		}
	case r.Method == http.MethodGet, r.Method == http.MethodHead:
		err = a.download(w, r, id)
	case r.Method == http.MethodDelete:
		err = a.Delete(r.Context(), id)
	default:
		w.Header().Set("Allow", "DELETE, GET, HEAD, POST")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	}
	switch {
	case errors.Is(err, ErrNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, ErrTooLarge):
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
	case errors.Is(err, errNoFile):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

var errNoFile = errors.New("send the archive as the multipart field uploadfile, with its length in X-File-Size")

func (a *Archives) upload(w http.ResponseWriter, r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil || r.Header.Get("X-File-Size") == "" {
		return errNoFile
	}
	for {
		part, err := parts.NextPart()
		if err != nil {
			return errNoFile
		}
		if part.FormName() != "uploadfile" {
			continue
		}
		id, _, err := a.Put(r.Context(), part)
		if err == nil {
			writeJSON(w, map[string]string{"id": id})
		}
		return err
	}
}

func (a *Archives) download(w http.ResponseWriter, r *http.Request, id string) error {
	content, err := a.Open(r.Context(), id)
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("X-Fission-Storagetype", "local")
	w.Header().Set("Content-Type", "application/octet-stream")
	if r.Method == http.MethodGet {
		if _, err := io.Copy(w, content); err != nil {
			panic(http.ErrAbortHandler) // so that a part is never taken for the whole
		}
	}
	return nil
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}
