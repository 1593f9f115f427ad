package selfservice

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"path/filepath"
	"strings"
)

// upload sends the source as a zip in a multipart form. It gives the length and expects 100 Continue, so that the
// console can refuse a zip that is too large before it is sent.
func (s *session) upload(method, path string, src *source, fields settings, answer any) ([]byte, error) {
	packed, size, err := src.pack()
	if err != nil {
		return nil, err
	}
	defer packed.Close()
	// frame is the form without the content of the zip, which belongs at the offset head.
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	for name, value := range fields {
		_ = form.WriteField(name, formValue(value)) // a write to a buffer cannot fail
	}
	_, _ = form.CreateFormFile("archive", strings.TrimSuffix(filepath.Base(src.path), ".zip")+".zip")
	head := frame.Len()
	_ = form.Close()

	s.note("Uploading %s (%s)…", filepath.Base(src.path), sizeOf(size))
	newBody := func() (io.ReadCloser, error) {
		var content io.Reader = io.NewSectionReader(packed, 0, size)
		if _, ok := terminal(s.errOut); ok {
			content = &progress{Reader: content, out: s.errOut, size: size}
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
