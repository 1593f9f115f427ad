package build

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"os"
)

// A zip ends with a record of endSize bytes, the last two of them the length of the comment that follows.
const endSize, endSignature = 22, "PK\x05\x06"

// stamp returns a zip with another comment, in spool, and anything else as it is.
//
// It gives a deployment another checksum than its source. `fission spec apply` finds an uploaded
// source by that, and would otherwise put the deployment's URL in its place and have it built again.
func stamp(source *io.SectionReader, comment string, spool *os.File) (*io.SectionReader, error) {
	end, isZip := endOf(source)
	if !isZip {
		return source, nil
	}
	tail := append(binary.LittleEndian.AppendUint16(nil, uint16(len(comment))), comment...)
	size, err := io.Copy(spool, io.MultiReader(io.NewSectionReader(source, 0, end+endSize-2), bytes.NewReader(tail)))
	return io.NewSectionReader(spool, 0, size), err
}

func endOf(source *io.SectionReader) (offset int64, isZip bool) {
	has := func(signature string, offset int64) bool {
		found := make([]byte, len(signature))
		_, err := source.ReadAt(found, offset)
		return err == nil && string(found) == signature
	}
	if !has("PK", 0) {
		return 0, false
	}
	files, _ := zip.NewReader(source, source.Size()) // it gives one with some errors
	if files == nil {
		return 0, false
	}
	offset = source.Size() - endSize - int64(len(files.Comment))
	return offset, has(endSignature, offset)
}
