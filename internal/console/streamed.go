package console

import (
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// streamed is an answer that can be large. It is encoded while it is sent, so that memory never holds both the answer
// and its JSON. The JSON has the same fields as encoding/json would write.
type streamed interface {
	// size returns about how many bytes of memory the answer holds.
	size() int64
	encode(w *jsonWriter)
}

// streamedForm returns the encoder of an answer that can be large, and nil for any other answer.
func streamedForm(body any) streamed {
	switch body := body.(type) {
	case streamed:
		return body
	case api.Function:
		return functionAnswer(body)
	case api.Revision:
		return revisionAnswer(body)
	case api.Overview:
		return overviewAnswer(body)
	case Lines:
		return linesAnswer(body.Lines)
	case Usage:
		return usageAnswer(body)
	}
	return nil
}

// omitted is the type of a field that hides an embedded struct's field of the same JSON name, so that
// [jsonWriter.head] leaves the field out and the encoder can stream it afterwards.
type omitted *struct{}

type functionAnswer api.Function

func (f functionAnswer) size() int64 {
	return int64(len(f.Code)+len(f.Build.Log)) + summarySize(f.Summary)
}

func (f functionAnswer) encode(w *jsonWriter) {
	w.head(struct {
		api.Function
		Code omitted `json:"code,omitempty"`
	}{Function: api.Function(f)})
	w.field("code")
	writeText(w, f.Code)
	w.literal("}")
}

// summarySize returns about how many bytes a summary takes, together with its JSON.
func summarySize(s api.Summary) int64 {
	size := 1<<10 + len(s.Message)
	for name, value := range s.Env {
		size += len(name) + len(value)
	}
	return 2 * int64(size)
}

type revisionAnswer api.Revision

func (r revisionAnswer) size() int64 { return int64(len(r.Code)) }

func (r revisionAnswer) encode(w *jsonWriter) {
	code := r.Code
	r.Code = ""
	w.head(r)
	if code != "" {
		w.field("code")
		writeText(w, code)
	}
	w.literal("}")
}

type overviewAnswer api.Overview

func (o overviewAnswer) size() int64 {
	const scheduleSize = 4 << 10 // a schedule holds its whole TimeTrigger
	size := int64(len(o.Schedules)) * scheduleSize
	for _, f := range o.Functions {
		size += summarySize(f)
	}
	return size
}

func (o overviewAnswer) encode(w *jsonWriter) {
	w.literal(`{"functions":`)
	writeArray(w, o.Functions)
	w.field("schedules")
	writeArray(w, o.Schedules)
	w.literal("}")
}

type linesAnswer []logs.Line

func (lines linesAnswer) size() (size int64) {
	const overhead = 128
	for _, line := range lines {
		size += int64(overhead + len(line.Text) + len(line.RequestID))
	}
	return size
}

func (lines linesAnswer) encode(w *jsonWriter) {
	w.literal(`{"lines":`)
	writeArray(w, lines)
	w.literal("}")
}

type usageAnswer usage.Report

func (u usageAnswer) size() int64 { return int64(len(u.Rows)) * rowMemory }

func (u usageAnswer) encode(w *jsonWriter) {
	w.head(struct {
		Usage
		Rows omitted `json:"rows,omitempty"`
	}{Usage: Usage(u)})
	w.field("rows")
	writeArray(w, u.Rows)
	w.literal("}")
}

// invokedAnswer is an [api.Invoked] whose body has yet to be encoded.
type invokedAnswer struct {
	head api.Invoked
	body []byte
}

// size is no more than the collector has already reserved, so the answer cannot be refused at this point.
func (a invokedAnswer) size() int64 {
	if len(a.body) <= smallAnswer {
		return 0
	}
	return int64(cap(a.body))
}

func (a invokedAnswer) encode(w *jsonWriter) {
	w.head(struct {
		api.Invoked
		ResponseRaw omitted `json:"response_raw,omitempty"`
	}{Invoked: a.head})
	w.field("response_raw")
	writeText(w, a.body)
	if !utf8.Valid(a.body) {
		w.field("response_base64")
		w.base64(a.body)
	}
	w.literal("}")
}
