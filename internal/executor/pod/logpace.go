package pod

import (
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/record/logs"
)

const (
	// A log is busy from busyRate lines a second, measured over rateWindow. A silence of quietAfter ends that.
	busyRate               = 400
	rateWindow, quietAfter = 250 * time.Millisecond, 100 * time.Millisecond
	// A busy log is fetched pollPhase after each whole second of its node's clock, because a request can ask only for
	// the lines since a whole second.
	pollPhase = 150 * time.Millisecond
	// rotationSize is the kubelet's default for containerLogMaxSize. A smaller file is not rotated.
	rotationSize = 10 << 20
	// rotationMargin is the least room that a file must have left to be polled.
	rotationMargin = 1 << 20
	// filePrefix is what a line takes in the node's file beside its text: time, stream, tag and line break.
	filePrefix = 41
	// markEvery is how many bytes of the file lie between two marks.
	markEvery = 256 << 10
	// A request for the end of a flood asks for at least floodBytes, and at most floodLines.
	floodBytes, floodLines = 48 << 10, 20_000
)

// logPace decides from a log's lines whether to follow it, or to fetch it once a second.
//
// Following delivers each line at once. But each time a kubelet reaches the end of the file, it asks the container
// runtime whether the container still runs, and the API server then flushes what little has come. So a busy log is
// many times cheaper to poll. A poll cannot reach a file that has been rotated, while a follower has it open. A busy
// log is therefore polled only while its file is too small to be rotated, or while it floods and loses lines anyway.
type logPace struct {
	// flooding is set while the container prints more than the store keeps.
	flooding bool
	// rotatesEarly is set once a file was rotated while it was polled.
	rotatesEarly bool

	// last is the time of the last line, and silent is set if none is known to have followed for quietAfter.
	last   time.Time
	silent bool
	// current is the window that lines are being counted in, and measured the last whole one.
	current, measured logWindow
	// lineSize is the mean length of recent lines.
	lineSize float64

	// written is how many bytes the lines so far take in the node's files.
	written int64
	// marks are the values of written at earlier times, oldest first. No line since the first was skipped.
	marks []fileMark
	// fileStart is the time of the first line in the node's current file, or an earlier time.
	fileStart time.Time
}

// logWindow counts the lines that were printed in a span of time.
type logWindow struct {
	start        time.Time
	span         time.Duration
	lines, bytes int64
}

func (w logWindow) perSecond(count int64) float64 {
	return float64(count) / max(w.span, rateWindow).Seconds()
}

// fileMark says how many bytes were written before a time.
type fileMark struct {
	at      time.Time
	written int64
}

// newLogPace returns the pace of a log that is read from its start.
func newLogPace() *logPace { return &logPace{marks: []fileMark{{}}} }

// add counts a line with length bytes of text.
func (p *logPace) add(at time.Time, length int) {
	p.current.span = at.Sub(p.current.start)
	switch {
	case at.Sub(p.last) > quietAfter:
		p.measured, p.current = logWindow{}, logWindow{start: at}
	case p.current.span >= rateWindow:
		p.measured, p.current = p.current, logWindow{start: at}
	}
	p.last, p.silent = at, false
	p.current.lines++
	p.current.bytes += int64(length + filePrefix)
	const recentLines = 256
	p.lineSize += (float64(length) - p.lineSize) / recentLines

	if len(p.marks) == 0 || p.written-p.marks[len(p.marks)-1].written >= markEvery {
		p.marks = append(p.marks, fileMark{at, p.written})
		p.marks = slices.DeleteFunc(p.marks, func(m fileMark) bool { return p.written-m.written > rotationSize })
	}
	p.written += int64(length + filePrefix)
}

// skipped records that an unknown number of lines were not read.
func (p *logPace) skipped() { p.marks = nil }

// caughtUp records that a response has had the lines up to a time, and whether any were skipped before them.
func (p *logPace) caughtUp(upTo time.Time, skipped bool) {
	p.silent = upTo.Sub(p.last) > quietAfter
	p.flooding = p.flooding && skipped && !p.silent
}

func (p *logPace) busy() bool { return !p.silent && p.measured.perSecond(p.measured.lines) >= busyRate }

// polls reports whether the log is better fetched once a second than followed.
func (p *logPace) polls() bool { return p.flooding || p.busy() && !p.mayRotate() }

// mayRotate reports whether the file could be rotated before the next poll, if the log grew twice as fast as it does.
func (p *logPace) mayRotate() bool {
	margin := max(rotationMargin, int64(2*p.measured.perSecond(p.measured.bytes)))
	for _, mark := range slices.Backward(p.marks) {
		if !mark.at.After(p.fileStart) {
			return p.rotatesEarly || p.written-mark.written+margin >= rotationSize
		}
	}
	return true
}

// pause returns how long to wait for the next poll, when the last line has just been printed.
func (p *logPace) pause() time.Duration {
	return p.last.Truncate(time.Second).Add(time.Second + pollPhase).Sub(p.last)
}

// tail returns how many of a flood's newest lines to fetch, if the store would keep allowance bytes. Half of that is
// left in case the lines have become longer. It is not wasted, since the next allowance is larger by as much.
func (p *logPace) tail(allowance int) int64 {
	lines := float64(max(allowance/2, floodBytes)) / (p.lineSize + logs.LineOverhead)
	return min(int64(lines), floodLines)
}
