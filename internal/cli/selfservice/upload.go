package selfservice

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/tenon-faas/tenon/internal/cli/project"
)

// formRequest returns a request with the zip in a multipart form. It gives the length and expects 100 Continue, so that
// the console can refuse a zip that is too large before it is sent.
func (s *sending) formRequest(ctx context.Context, method, path string, fields project.Fields) (*http.Request, error) {
	size := s.zip.Size()
	// frame is the form without the content of the zip, which belongs at the offset head.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	for name, value := range fields {
		_ = form.WriteField(name, formValue(value)) // a write to a buffer cannot fail
	}
	_, _ = form.CreateFormFile("archive", strings.TrimSuffix(filepath.Base(s.Code.Path), ".zip")+".zip")
	head := frame.Len()
	_ = form.Close()

	newBody := func() (io.ReadCloser, error) {
		var content io.Reader = io.NewSectionReader(s.zip, 0, size)
		if _, ok := terminal(s.errOut); ok && s.verbose {
			content = &progress{Reader: content, out: s.errOut, size: size}
		}
		whole := io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), content, bytes.NewReader(frame.Bytes()[head:]))
		return io.NopCloser(whole), nil
	}
	request, err := s.request(ctx, method, path, nil)
	if err != nil {
		return nil, err
	}
	request.Body, _ = newBody()
	request.GetBody = newBody
	request.ContentLength = int64(frame.Len()) + size
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.Header.Set("Expect", "100-continue")
	return request, nil
}

// progress draws a bar on one line of a terminal.
type progress struct {
	io.Reader
	out        io.Writer
	size, read int64
	// shown is the percentage that has been drawn.
	shown int64
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.Reader.Read(buffer)
	p.read += int64(n)
	if percent := 100 * p.read / max(p.size, 1); percent > p.shown {
		p.shown = percent
		_, _ = fmt.Fprintf(p.out, "\r  [%-25s] %3d%%", strings.Repeat("=", int(percent/4)), percent)
		if percent == 100 {
			_, _ = fmt.Fprintln(p.out)
		}
	}
	return n, err
}
