package selfservice

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"path/filepath"
	"strings"
)

// upload sends a form whose length is known, so that one that is too large is refused before it is sent.
func (s *session) upload(method, path string, src *source, fields settings, answer any) ([]byte, error) {
	packed, size, err := src.pack()
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	for name, value := range fields {
		_ = form.WriteField(name, formValue(value)) // a buffer takes all
	}
	_, _ = form.CreateFormFile("archive", strings.TrimSuffix(filepath.Base(src.path), ".zip")+".zip")
	head := frame.Len()
	_ = form.Close()

	s.note("Uploading %s (%s)…", filepath.Base(src.path), sizeOf(size))
	newBody := func() (io.ReadCloser, error) {
		var content io.Reader = io.NewSectionReader(packed, 0, size)
		if _, ok := terminal(s.side); ok {
			content = &progress{Reader: content, out: s.side, size: size}
		}
		whole := io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), content, bytes.NewReader(frame.Bytes()[head:]))
		return io.NopCloser(whole), nil
	}
	request, err := s.request(s.ctx, method, path, nil)
	if err != nil {
		return nil, err
	}
	request.Body, _ = newBody()
	request.GetBody = newBody
	request.ContentLength = int64(frame.Len()) + size
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.Header.Set("Expect", "100-continue")
	return s.do(request, answer)
}

func sizeOf(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}

// progress draws a bar on one line of a terminal.
type progress struct {
	io.Reader
	out               io.Writer
	size, read, shown int64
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
