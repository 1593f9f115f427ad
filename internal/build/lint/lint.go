// Package lint checks the syntax of the source files in a zip, each with its
// language's own parser. It runs none of the code.
package lint

import (
	"context"
	"errors"
	"io"
)

// These errors are caused by the request, not by Tenon. An error that wraps one is safe to show to a tenant.
var (
	ErrBadArchive = errors.New("the archive cannot be checked")
	ErrBusy       = errors.New("too many archives are being checked; try again in a moment")
)

// Request says whose archive it is, and what to look for. Language and Entrypoint may be blank.
type Request struct{ Namespace, Language, Entrypoint string }

// Report has a result for each file, followed by a result for the entry point.
type Report struct {
	OK      bool     `json:"ok"`
	Results []Result `json:"results"`
}

// Result is one row of a Report.
type Result struct {
	File   string `json:"file"`
	OK     bool   `json:"ok"`
	Output string `json:"output,omitempty"`
}

// Checker checks archives, here or in another process.
type Checker interface {
	Check(ctx context.Context, request Request, zip *io.SectionReader) (Report, error)
}
