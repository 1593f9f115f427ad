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
	// expandedPerPoll is how much may be decompressed before the lanes take it.
	expandedPerPoll = 4 << 20
	// zstdWindow is the largest that the format asks every decoder to have room for.
	zstdWindow = 8 << 20
	// xerialMagic starts the frames in which Java's clients wrap Snappy.
	xerialMagic, xerialHeader = "\x82SNAPPY\x00", 16
)

var (
	errBatchTooLarge = errors.New("a batch is over the limit")
	// errExpandLater has the client fetch a batch again.
	errExpandLater = errors.New("enough has been decompressed for now")
)

// expander decompresses a trigger's batches, one at a time and within bounds. The client's own has none.
type expander struct {
	limit int

	mu    sync.Mutex
	spent int
	zstd  *zstd.Decoder
}

func (e *expander) reset() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spent = 0
}

// Decompress implements [kgo.Decompressor].
func (e *expander) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.spent >= expandedPerPoll {
		return nil, errExpandLater
	}
	records, err := e.expand(src, codec)
	headers := countHeaders(records)
	e.spent += len(records) + headers*overhead
	switch {
	case errors.Is(err, errBatchTooLarge) || len(records) > e.limit || headers > maxPerFetch:
		return nil, errBatchTooLarge
	case err != nil:
		return nil, fault("BrokerError", "A batch cannot be decompressed: %v", err)
	}
	return records, nil
}

func (e *expander) expand(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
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
		return e.expandSnappy(src)
	case kgo.CodecZstd:
		return e.expandZstd(src)
	}
	return nil, fmt.Errorf("its codec %d is unknown", codec)
}

func (e *expander) expandZstd(src []byte) (records []byte, err error) {
	if e.zstd == nil {
		most := zstd.WithDecoderMaxMemory(uint64(max(e.limit, zstdWindow)))
		if e.zstd, err = zstd.NewReader(nil, most, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true)); err != nil {
			return nil, err
		}
	}
	if records, err = e.zstd.DecodeAll(src, nil); errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errBatchTooLarge
	}
	return records, err
}

func (e *expander) expandSnappy(src []byte) (records []byte, err error) {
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

func (e *expander) appendSnappy(records, block []byte) ([]byte, error) {
	if size, err := s2.DecodedLen(block); err == nil && size > e.limit-len(records) {
		return nil, errBatchTooLarge
	}
	expanded, err := s2.Decode(nil, block)
	return append(records, expanded...), err
}
