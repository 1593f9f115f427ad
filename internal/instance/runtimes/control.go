package runtimes

import (
	"context"
	"encoding/json"
	"io"
	"net"
)

// maxReply bounds what a runtime, which by then runs a tenant's code, may answer.
const maxReply = 64 << 10

// Load tells a runtime what to run.
type Load struct {
	// Path is the code: one file, or a directory.
	Path       string `json:"path"`
	Entrypoint string `json:"entrypoint"`
	// Cache is a read-only directory with the code's compiled form, if there is one.
	Cache string `json:"cache,omitempty"`
	// Env is set before any of the code runs.
	Env map[string]string `json:"env"`
}

// CodeError is a runtime's report of why the function's code does not load.
type CodeError struct{ Message string }

func (e *CodeError) Error() string { return e.Message }

// Control is Tenon's end of a runtime's descriptor 4.
type Control struct {
	conn    net.Conn
	replies *json.Decoder
}

// NewControl takes over conn, and closes it if a wait is cancelled.
func NewControl(conn net.Conn) *Control {
	return &Control{conn: conn, replies: json.NewDecoder(io.LimitReader(conn, maxReply))}
}

// Started waits until the runtime can take a Load.
func (c *Control) Started(ctx context.Context) error { return c.reply(ctx) }

// Load returns once the runtime takes calls.
func (c *Control) Load(ctx context.Context, load Load) error {
	defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()
	if err := json.NewEncoder(c.conn).Encode(load); err != nil {
		return err
	}
	return c.reply(ctx)
}

func (c *Control) reply(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()
	var reply struct{ Error string }
	if err := c.replies.Decode(&reply); err != nil {
		return err
	}
	if reply.Error != "" {
		return &CodeError{reply.Error}
	}
	return nil
}

// Close closes the connection.
func (c *Control) Close() error { return c.conn.Close() }
