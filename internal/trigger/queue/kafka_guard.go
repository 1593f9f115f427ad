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
	// maxFetchVersion is the last whose fields have fixed sizes. Brokers of all releases take it, or an older one.
	maxFetchVersion = 11
	// maxPerFetch bounds the records and headers of a fetch. Each takes 40 times its least size once it is decoded.
	maxPerFetch = 1 << 17
	// maxResponse bounds all but fetches. Metadata for the most partitions is a fifth of it.
	maxResponse = 512 << 10

	// These are places in a batch.
	batchLength, batchMagic, batchCodec, batchCount, batchRecords = 8, 16, 22, 57, 61
)

// kafkaGuard reads each response before the client does. The client allocates
// by the sizes and counts that a broker claims, and a tenant may run the broker.
type kafkaGuard struct {
	net.Conn
	// limit bounds a fetch.
	limit  int
	refuse func(error)

	// fetches holds the version of each that has not been answered, by its correlation id.
	fetches sync.Map
	checked []byte
}

// Write is given one whole request at a time.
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
	if g.checked = g.checked[n:]; len(g.checked) == 0 {
		g.checked = nil
	}
	return n, nil
}

func (g *kafkaGuard) next() ([]byte, error) {
	var head [8]byte
	if n, err := io.ReadFull(g.Conn, head[:]); n >= 2 && head[0] == 21 && head[1] == 3 { // an alert of TLS
		return nil, fault("TLSFailed", "The broker wants TLS; set the key tls to enable.")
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
	return fault("BrokerError", "The broker's answer is not one of Kafka's; check its host and port.")
}

// trimFetch checks a response's counts against its bytes, and hides the batches that are too many for now.
func trimFetch(response []byte, version int16) error {
	r := kbin.Reader{Src: response}
	skip := func(since int16, size int) {
		if version >= since {
			r.Span(size)
		}
	}
	skip(1, 4) // throttle
	skip(7, 6) // error and session
	room, partitions := maxPerFetch, 0
	for topics := r.ArrayLen(); topics > 0 && r.Ok(); topics-- {
		r.Span(int(r.Int16()))
		count := max(r.ArrayLen(), 0)
		if partitions += 1 + int(count); partitions > 2*maxPartitions {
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
			if err := trimBatches(r.NullableBytes(), &room); err != nil {
				return err
			}
		}
	}
	if !r.Ok() {
		return notKafka()
	}
	return nil
}

// trimBatches makes the first batch that has no room look cut off, as a fetch's last one often is.
func trimBatches(batches []byte, room *int) error {
	for len(batches) > batchMagic {
		size := batchLength + 4 + int64(binary.BigEndian.Uint32(batches[batchLength:]))
		if size >= math.MaxInt32 || size <= batchMagic {
			return notKafka()
		} else if size > int64(len(batches)) {
			return nil
		}
		weight := int64(1)
		if batch := batches[:size]; size >= batchRecords && batch[batchMagic] == 2 {
			if weight += int64(binary.BigEndian.Uint32(batch[batchCount:])); batch[batchCodec]&7 == 0 {
				weight += int64(countHeaders(batch[batchRecords:]))
			}
		}
		if weight > maxPerFetch {
			return errBatchTooLarge
		} else if weight > int64(*room) {
			binary.BigEndian.PutUint32(batches[batchLength:], uint32(len(batches)))
			return nil
		}
		*room, batches = *room-int(weight), batches[size:]
	}
	return nil
}

// countHeaders sums what a batch's records claim to have.
func countHeaders(records []byte) (headers int) {
	for all := (kbin.Reader{Src: records}); len(all.Src) > 0 && headers <= maxPerFetch; {
		r := kbin.Reader{Src: all.Span(int(all.Varint()))}
		r.Int8()        // attributes
		r.Varlong()     // time
		r.Varint()      // offset
		r.VarintBytes() // key
		r.VarintBytes() // value
		if headers += int(max(r.Varint(), 0)); !r.Ok() {
			break
		}
	}
	return headers
}
