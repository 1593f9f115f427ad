package queue

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxFetchVersion is the last version of Fetch whose fields have fixed sizes. Every Kafka release
	// accepts this version or an older one.
	maxFetchVersion = 11
	// maxPerFetch bounds the number of records and headers in a fetch. Once decoded, each takes 40
	// times its minimum size on the wire.
	maxPerFetch = 1 << 17
	// maxResponse bounds every response except a fetch. Metadata for maxPartitions partitions takes a fifth of it.
	maxResponse = 512 << 10

	// These are the byte offsets of fields in a record batch.
	batchLength, batchMagic, batchCodec, batchCount, batchRecords = 8, 16, 22, 57, 61
)

// kafkaGuard checks each response before the client reads it. The client allocates by the sizes
// and counts that a broker declares, and a tenant may control the broker.
type kafkaGuard struct {
	net.Conn
	// limit bounds the size of a fetch's response.
	limit int
	// refuse is called with the reason when a response is rejected.
	refuse func(error)

	// fetches maps the correlation id of each outstanding fetch to its API version.
	fetches sync.Map
	// checked is the rest of the last checked response, which the client has yet to read.
	checked []byte
}

// Write notes each fetch request. It relies on the client writing one whole request at a time.
func (g *kafkaGuard) Write(request []byte) (int, error) {
	if len(request) >= 12 && int16(binary.BigEndian.Uint16(request[4:])) == kmsg.Fetch.Int16() {
		g.fetches.Store([4]byte(request[8:]), int16(binary.BigEndian.Uint16(request[6:])))
	}
	return g.Conn.Write(request)
}

func (g *kafkaGuard) Read(p []byte) (n int, err error) {
	if g.checked == nil {
		if g.checked, err = g.next(); err != nil {
			if _, broken := errors.AsType[*problem](err); broken || errors.Is(err, errBatchTooLarge) {
				g.refuse(err)
			}
			return 0, err
		}
	}
	n = copy(p, g.checked)
	g.checked = g.checked[n:]
	if len(g.checked) == 0 {
		g.checked = nil
	}
	return n, nil
}

// next reads and checks one whole response.
func (g *kafkaGuard) next() ([]byte, error) {
	var head [8]byte
	if n, err := io.ReadFull(g.Conn, head[:]); n >= 2 && head[0] == 21 && head[1] == 3 { // a TLS alert
		return nil, problemf("TLSFailed", "The broker wants TLS; set the key tls to enable.")
	} else if err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head[:]))
	version, isFetch := g.fetches.LoadAndDelete([4]byte(head[4:]))
	switch {
	case isFetch && size > int64(g.limit):
		return nil, errBatchTooLarge
	case size < 4 || !isFetch && size > maxResponse:
		return nil, notKafka()
	}
	frame := make([]byte, 4+size)
	_, err := io.ReadFull(g.Conn, frame[copy(frame, head[:]):])
	if err == nil && isFetch {
		err = trimFetch(frame[len(head):], version.(int16))
	}
	if err != nil {
		return nil, err
	}
	return frame, nil
}

func notKafka() error {
	return problemf("BrokerError", "The broker's answer is not one of Kafka's; check its host and port.")
}

// trimFetch checks a fetch response's counts against its size. It edits the response in place to
// hide the batches beyond maxPerFetch, which the client then fetches again.
func trimFetch(response []byte, version int16) error {
	r := kbin.Reader{Src: response}
	skip := func(since int16, size int) {
		if version >= since {
			r.Span(size)
		}
	}
	skip(1, 4) // throttle
	skip(7, 6) // error and session
	budget, partitions := maxPerFetch, 0
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		r.Span(int(r.Int16()))
		count := max(r.ArrayLen(), 0)
		partitions += 1 + int(count)
		if partitions > 2*maxPartitions {
			return notKafka()
		}
		for range count {
			skip(0, 14) // partition, error and high watermark
			skip(4, 8)  // last stable offset
			skip(5, 8)  // log start offset
			if version >= 4 {
				r.Span(16 * int(max(r.ArrayLen(), 0))) // aborted transactions
			}
			skip(11, 4) // preferred replica
			if err := trimBatches(r.NullableBytes(), &budget); err != nil {
				return err
			}
		}
	}
	if !r.Ok() {
		return notKafka()
	}
	return nil
}

// trimBatches subtracts each batch's records and headers from budget. It makes the first batch that does not
// fit look truncated, which the client accepts because the last batch of a fetch often is.
func trimBatches(batches []byte, budget *int) error {
	for len(batches) > batchMagic {
		size := batchLength + 4 + int64(binary.BigEndian.Uint32(batches[batchLength:]))
		if size >= math.MaxInt32 || size <= batchMagic {
			return notKafka()
		} else if size > int64(len(batches)) {
			return nil
		}
		weight := int64(1)
		if batch := batches[:size]; size >= batchRecords && batch[batchMagic] == 2 {
			weight += int64(binary.BigEndian.Uint32(batch[batchCount:]))
			if batch[batchCodec]&7 == 0 {
				weight += int64(countHeaders(batch[batchRecords:]))
			}
		}
		if weight > maxPerFetch {
			return errBatchTooLarge
		} else if weight > int64(*budget) {
			binary.BigEndian.PutUint32(batches[batchLength:], uint32(len(batches)))
			return nil
		}
		*budget -= int(weight)
		batches = batches[size:]
	}
	return nil
}

// countHeaders returns the total number of headers that a batch's records declare.
func countHeaders(records []byte) (headers int) {
	for all := (kbin.Reader{Src: records}); len(all.Src) > 0 && headers <= maxPerFetch; {
		r := kbin.Reader{Src: all.Span(int(all.Varint()))}
		r.Int8()        // attributes
		r.Varlong()     // time
		r.Varint()      // offset
		r.VarintBytes() // key
		r.VarintBytes() // value
		headers += int(max(r.Varint(), 0))
		if !r.Ok() {
			break
		}
	}
	return headers
}
