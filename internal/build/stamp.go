package build

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"os"
)

// A zip ends with a record of endSize bytes. Its last two bytes are the length of the comment that follows it.
const endSize, endSignature = 22, "PK\x05\x06"

// stamp writes a copy of a zip with the given comment to spool, and returns the copy. Anything
// that is not a zip is returned unchanged.
//
// That gives a deployment a different checksum from its source. `fission spec apply` finds an uploaded source by its
// checksum, and would otherwise put the deployment's URL in the source's place, and have the package built again.
func stamp(source *io.SectionReader, comment string, spool *os.File) (*io.SectionReader, error) {
	end, isZip := endOf(source)
	if !isZip {
		return source, nil
	}
	tail := append(binary.LittleEndian.AppendUint16(nil, uint16(len(comment))), comment...)
	size, err := io.Copy(spool, io.MultiReader(io.NewSectionReader(source, 0, end+endSize-2), bytes.NewReader(tail)))
	return io.NewSectionReader(spool, 0, size), err
}

// endOf returns the offset of a zip's end record.
func endOf(source *io.SectionReader) (offset int64, isZip bool) {
	has := func(signature string, offset int64) bool {
		found := make([]byte, len(signature))
		_, err := source.ReadAt(found, offset)
		return err == nil && string(found) == signature
	}
	if !has("PK", 0) {
		return 0, false
	}
	files, _ := zip.NewReader(source, source.Size()) // some errors still come with a usable reader
	if files == nil {
		return 0, false
	}
	offset = source.Size() - endSize - int64(len(files.Comment))
	return offset, has(endSignature, offset)
}
