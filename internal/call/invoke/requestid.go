package invoke

import (
	"encoding/binary"
	"math/rand/v2"
	"net/http"

	"github.com/google/uuid"

	"github.com/tenon-faas/tenon/internal/base/output"
)

// RequestIDHeader identifies a call to its caller, to its function, and in the logs. It is spelled as the keys of an
// [http.Header] are.
const RequestIDHeader = "X-Fission-Request-Id"

// MaxRequestID is the length of the longest request ID that is kept.
const MaxRequestID = output.MaxRequestID

// RequestID returns the ID that a request has brought, or a new one if it has none that is valid.
func RequestID(header http.Header) string {
	if sent := header[RequestIDHeader]; len(sent) > 0 && ValidRequestID(sent[0]) {
		return sent[0]
	}
	return newRequestID()
}

// ValidRequestID reports whether id is 1 to MaxRequestID printable ASCII characters, with no space.
func ValidRequestID(id string) bool { return output.ValidRequestID(id) }

// newRequestID returns a random UUID. It uses the runtime's generator, ChaCha8, which needs no lock or system call.
func newRequestID() string {
	var id uuid.UUID
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // the variant of RFC 9562
	return id.String()
}
