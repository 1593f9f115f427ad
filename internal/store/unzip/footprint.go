package unzip

import "io"

// blockSize is what a folder takes on most file systems, and what a file's size is rounded up to.
const blockSize = 4 << 10

// Footprint estimates how many bytes of disk Unpack would take. It reads only a zip's central directory. For a zip
// that is invalid it returns 0, and leaves the error to Unpack.
func Footprint(src *io.SectionReader, layout Layout) int64 {
	zipped, _ := isZip(src)
	if !zipped || layout.KeepZip {
		return src.Size() + blockSize
	}
	t, err := scan(src, Limits{Unpacked: MaxUnpacked, Files: MaxFiles})
	if err != nil {
		return 0
	}
	return t.size + int64(len(t.nodes)+1)*blockSize
}
