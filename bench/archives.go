package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// storageURL returns the URL of the operator's API for archives.
func storageURL() (string, error) {
	base := os.Getenv("FISSION_STORAGESVC_URL")
	if base == "" {
		return "", unmeasurable("it needs FISSION_STORAGESVC_URL, from the server's env file")
	}
	return base + blobs.Path, nil
}

func readArchive(ctx context.Context, archive fissionv1.Archive) (string, error) {
	storage, err := storageURL()
	if err != nil {
		return "", err
	}
	id, _ := blobs.ID(archive.URL)
	status, content, err := get(ctx, http.DefaultClient, storage+"?id="+id)
	if err != nil || status != http.StatusOK {
		return "", cmp.Or(err, fmt.Errorf("reading the archive: %d %s", status, content))
	}
	return content, nil
}

// storeArchive uploads an archive as the operator, so that any tenant may deploy it.
func storeArchive(ctx context.Context, content string) (fissionv1.Archive, error) {
	storage, err := storageURL()
	if err != nil {
		return fissionv1.Archive{}, err
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile("uploadfile", "archive") // writing to a buffer cannot fail
	_, _ = io.WriteString(part, content)
	_ = form.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, storage, &body)
	if err != nil {
		return fissionv1.Archive{}, err
	}
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.Header.Set("X-File-Size", fmt.Sprint(len(content)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fissionv1.Archive{}, err
	}
	defer response.Body.Close()
	var stored struct{ ID string }
	if err := json.NewDecoder(response.Body).Decode(&stored); err != nil || stored.ID == "" {
		return fissionv1.Archive{}, fmt.Errorf("storing the archive: %s", response.Status)
	}
	sum := fissionv1.Checksum{Type: "sha256", Sum: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
	return fissionv1.Archive{Type: "url", URL: blobs.URL(stored.ID), Checksum: sum}, nil
}
