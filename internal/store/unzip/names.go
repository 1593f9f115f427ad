package unzip

import (
	"archive/zip"
	"encoding/binary"
	"hash/crc32"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"
)

// unicodePath is the id of the extra field in which Info-ZIP and WinRAR repeat a
// name: a version, the CRC-32 of the plain name, and the name in UTF-8.
const unicodePath = 0x7075

// nameOf returns an entry's name as code would spell it.
func nameOf(f *zip.File) string {
	le := binary.LittleEndian
	for extra := f.Extra; len(extra) >= 4; {
		id, end := le.Uint16(extra), min(4+int(le.Uint16(extra[2:])), len(extra))
		if field := extra[4:end]; id == unicodePath && len(field) > 5 && field[0] == 1 && le.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(f.Name)) {
			return spell(string(field[5:]))
		}
		extra = extra[end:]
	}
	return spell(f.Name)
}

// spell returns a path in composed UTF-8, with forward slashes. The zip's flag for
// UTF-8 is no guide, since macOS leaves it out; what is not UTF-8 is in the format's default.
func spell(name string) string {
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // every byte has a meaning
	}
	return strings.ReplaceAll(norm.NFC.String(name), `\`, "/")
}

// litter is what file managers add to a zip unasked.
func litter(name string) bool {
	base := path.Base(name)
	return strings.Contains("/"+name+"/", "/__MACOSX/") || strings.HasPrefix(base, "._") ||
		slices.Contains([]string{".DS_Store", "Thumbs.db", "desktop.ini"}, base)
}
