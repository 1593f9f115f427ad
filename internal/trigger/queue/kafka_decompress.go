package queue

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// decompressedPerPoll is how many bytes may be decompressed before the partitions' queues take them.
	decompressedPerPoll = 4 << 20
	// zstdWindow is the largest window that the zstd format asks every decoder to support.
	zstdWindow = 8 << 20
	// xerialMagic starts the frames in which Java's clients wrap Snappy.
	xerialMagic, xerialHeader = "\x82SNAPPY\x00", 16
)

var (
	errBatchTooLarge = errors.New("a batch is over the limit")
	// errDecompressLater makes the client fetch the batch again in a later poll.
	errDecompressLater = errors.New("enough has been decompressed for now")
)

// decompressor decompresses a trigger's batches, one at a time and within limits. The client's own
// decompressor has no limits.
type decompressor struct {
	// limit bounds one decompressed batch.
	limit int

	mu sync.Mutex // guards the fields below
	// spent is the memory taken by the batches decompressed since the last reset.
	spent int
	zstd  *zstd.Decoder
}

func (e *decompressor) reset() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spent = 0
}

// Decompress implements [kgo.Decompressor].
func (e *decompressor) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.spent >= decompressedPerPoll {
		return nil, errDecompressLater
	}
	records, err := e.decompress(src, codec)
	headers := countHeaders(records)
	e.spent += len(records) + headers*overhead
	switch {
	case errors.Is(err, errBatchTooLarge) || len(records) > e.limit || headers > maxPerFetch:
		return nil, errBatchTooLarge
	case err != nil:
		return nil, problemf("BrokerError", "A batch cannot be decompressed: %v", err)
	}
	return records, nil
}

func (e *decompressor) decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	switch codec {
	case kgo.CodecGzip:
		reader, err := gzip.NewReader(bytes.NewReader(src))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(io.LimitReader(reader, int64(e.limit)+1))
	case kgo.CodecLz4:
		return io.ReadAll(io.LimitReader(lz4.NewReader(bytes.NewReader(src)), int64(e.limit)+1))
	case kgo.CodecSnappy:
		return e.decompressSnappy(src)
	case kgo.CodecZstd:
		return e.decompressZstd(src)
	}
	return nil, fmt.Errorf("its codec %d is unknown", codec)
}

func (e *decompressor) decompressZstd(src []byte) (records []byte, err error) {
	if e.zstd == nil {
		most := zstd.WithDecoderMaxMemory(uint64(max(e.limit, zstdWindow)))
		e.zstd, err = zstd.NewReader(nil, most, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
		if err != nil {
			return nil, err
		}
	}
	records, err = e.zstd.DecodeAll(src, nil)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errBatchTooLarge
	}
	return records, err
}

func (e *decompressor) decompressSnappy(src []byte) (records []byte, err error) {
	if len(src) < xerialHeader || !bytes.HasPrefix(src, []byte(xerialMagic)) {
		return e.appendSnappy(nil, src)
	}
	for src = src[xerialHeader:]; len(src) > 0 && err == nil; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		records, err = e.appendSnappy(records, src[4:end])
		src = src[end:]
	}
	return records, err
}

func (e *decompressor) appendSnappy(records, block []byte) ([]byte, error) {
	if size, err := s2.DecodedLen(block); err == nil && size > e.limit-len(records) {
		return nil, errBatchTooLarge
	}
	decompressed, err := s2.Decode(nil, block)
	return append(records, decompressed...), err
}
