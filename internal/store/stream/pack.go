package stream

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"
)

const (
	// packVersion is the first byte of what Pack returns.
	packVersion = 1
	maxUnpacked = 16 << 20
)

// Pack compresses the data of a message, and prefixes the version of the format.
func Pack(data []byte) []byte { return append([]byte{packVersion}, s2.EncodeBetter(nil, data)...) }

// Unpack undoes Pack.
func Unpack(packed []byte) ([]byte, error) {
	if len(packed) == 0 || packed[0] != packVersion {
		return nil, errors.New("a stored message has a format that this release does not know; " +
			"run the release that wrote it")
	}
	if size, err := s2.DecodedLen(packed[1:]); err != nil || size > maxUnpacked {
		return nil, fmt.Errorf("a stored message of %d bytes is damaged", len(packed))
	}
	return s2.Decode(nil, packed[1:])
}

// PackJSON packs plain data, which always has a JSON form.
func PackJSON(value any) []byte {
	data, _ := json.Marshal(value)
	return Pack(data)
}

// UnpackJSON undoes PackJSON.
func UnpackJSON(packed []byte, into any) error {
	data, err := Unpack(packed)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
