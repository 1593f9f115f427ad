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

// nameOf returns an entry's name, normalized. It prefers the Unicode path field, if that matches the plain name.
func nameOf(f *zip.File) string {
	le := binary.LittleEndian
	for extra := f.Extra; len(extra) >= 4; {
		id := le.Uint16(extra)
		end := min(4+int(le.Uint16(extra[2:])), len(extra))
		field := extra[4:end]
		isUnicodePath := id == unicodePath && len(field) > 5 && field[0] == 1
		if isUnicodePath && le.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(f.Name)) {
			return normalize(string(field[5:]))
		}
		extra = extra[end:]
	}
	return normalize(f.Name)
}

// normalize returns a path in composed UTF-8, with forward slashes. It ignores the zip's flag for UTF-8, which macOS
// leaves out. A name that is not valid UTF-8 is read as code page 437, the format's default.
func normalize(name string) string {
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // every byte has a meaning
	}
	return strings.ReplaceAll(norm.NFC.String(name), `\`, "/")
}

// isJunk reports whether a file is one that file managers add to a zip unasked.
func isJunk(name string) bool {
	base := path.Base(name)
	return strings.Contains("/"+name+"/", "/__MACOSX/") || strings.HasPrefix(base, "._") ||
		slices.Contains([]string{".DS_Store", "Thumbs.db", "desktop.ini"}, base)
}
