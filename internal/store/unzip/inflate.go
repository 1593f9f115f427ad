package unzip

import (
	"archive/zip"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
)

// newInflater returns a decompressor for the files of one zip. It takes a quarter less CPU than the standard library's,
// and inflating is most of the first cold start of a large package.
func newInflater() zip.Decompressor {
	idle := &sync.Pool{New: func() any { return flate.NewReader(nil) }}
	return func(packed io.Reader) io.ReadCloser {
		reader := idle.Get().(io.ReadCloser)
		_ = reader.(flate.Resetter).Reset(packed, nil) // it never fails
		return &pooledReader{ReadCloser: reader, idle: idle}
	}
}

// pooledReader hands its reader back at the first Close.
type pooledReader struct {
	io.ReadCloser
	idle *sync.Pool
}

func (p *pooledReader) Close() error {
	if p.ReadCloser == nil {
		return nil
	}
	err := p.ReadCloser.Close()
	p.idle.Put(p.ReadCloser)
	p.ReadCloser = nil
	return err
}
