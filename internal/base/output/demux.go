package output

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
)

// A built-in runtime says in its output itself which call has printed what. A mark is markStart, a call's id or
// nothing, and one of the two bytes below. Anything that only begins like a mark is text.
const (
	markStart = "\x1etenon:"
	// markText says that the text up to the next mark is that call's. With no id, it is no call's.
	markText = '\x1f'
	// markEnd ends the call's unfinished line, if it has one. The text that follows is no call's.
	markEnd = '\x1d'
)

const (
	// With more unfinished lines than this, or more bytes in them, all are passed on as they are.
	maxUnfinished, maxUnfinishedBytes = 512, 256 << 10
	// Marks are read at markRate bytes a second. They make no lines, so no limit on lines slows a flood of them.
	markRate, markBurst = 8 << 20, 256 << 10
)

// Demux is a writer that takes the marks out of one stream of a built-in runtime, and passes on each line with the id
// of its call. The lines of calls that print by turns stay apart. Only one goroutine may write to it.
type Demux struct {
	plain io.Writer
	emit  func(requestID string, line []byte)
	marks *rate.Limiter

	// held is the end of the last write, if that may be the start of a mark.
	held []byte
	// id is that of the call whose text is arriving, and lines has that call's unfinished line.
	id    string
	lines Splitter
	// unfinished has the unfinished lines of the other calls, and unfinishedBytes their size.
	unfinished      map[string][]byte
	unfinishedBytes int
}

// NewDemux returns a Demux that passes on lines in pieces of at most limit bytes. emit must not keep line. plain gets
// the stream without its marks.
func NewDemux(limit int, plain io.Writer, emit func(requestID string, line []byte)) *Demux {
	d := &Demux{plain: plain, emit: emit, marks: rate.NewLimiter(markRate, markBurst)}
	d.lines = Splitter{limit: limit, emit: func(line []byte, _ bool) { emit(d.id, line) }}
	return d
}

func (d *Demux) Write(p []byte) (int, error) {
	rest := p
	if len(d.held) > 0 {
		rest = append(d.held, p...)
		d.held = nil
	}
	markBytes := 0
	for len(rest) > 0 {
		start, end := findMark(rest)
		d.text(rest[:start])
		if end < 0 {
			d.held = append(d.held, rest[start:]...)
			break
		}
		d.mark(rest[start+len(markStart):end-1], rest[end-1])
		markBytes += end - start
		rest = rest[end:]
	}
	if markBytes > 0 {
		time.Sleep(d.marks.ReserveN(time.Now(), min(markBytes, markBurst)).Delay().Truncate(shortestPause))
	}
	return len(p), nil
}

// findMark returns the bounds of the first mark. If there is no whole one, end is -1, and start is where one may begin.
func findMark(data []byte) (start, end int) {
	for ; ; start++ {
		skip := bytes.IndexByte(data[start:], markStart[0])
		if skip < 0 {
			return len(data), -1
		}
		start += skip
		known := min(len(data)-start, len(markStart))
		if string(data[start:start+known]) != markStart[:known] {
			continue
		}
		end = start + known
		for end < len(data) && end-start-known < MaxRequestID && !isNotInID(rune(data[end])) {
			end++
		}
		if end == len(data) {
			return start, -1
		}
		if data[end] == markText || data[end] == markEnd {
			return start, end + 1
		}
	}
}

func (d *Demux) text(text []byte) {
	if len(text) > 0 {
		_, _ = d.plain.Write(text)
		_, _ = d.lines.Write(text)
	}
}

func (d *Demux) mark(id []byte, kind byte) {
	d.switchTo(string(id))
	if kind == markEnd {
		d.lines.Flush()
		d.switchTo("")
	}
}

// switchTo puts the present call's unfinished line aside, and takes up that of another.
func (d *Demux) switchTo(id string) {
	if partial := d.lines.partial; len(partial) > 0 {
		if d.unfinished == nil {
			d.unfinished = map[string][]byte{}
		}
		d.unfinished[d.id] = partial
		d.unfinishedBytes += cap(partial)
	}
	d.id = id
	d.lines.partial = d.unfinished[id]
	d.unfinishedBytes -= cap(d.lines.partial)
	delete(d.unfinished, id)
	if len(d.unfinished) > maxUnfinished || d.unfinishedBytes > maxUnfinishedBytes {
		d.flushOthers()
	}
}

func (d *Demux) flushOthers() {
	for _, id := range slices.Sorted(maps.Keys(d.unfinished)) {
		d.emit(id, bytes.TrimSuffix(d.unfinished[id], []byte("\r")))
	}
	d.unfinished = nil
	d.unfinishedBytes = 0
}

// Flush passes on the lines that have no line break. Call it when the stream has ended.
func (d *Demux) Flush() {
	d.text(d.held)
	d.held = nil
	d.flushOthers()
	d.lines.Flush()
}
