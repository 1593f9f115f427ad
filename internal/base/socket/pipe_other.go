//go:build !linux

package socket

import (
	"errors"
	"net"
)

// Pipe moves bytes between sockets on Linux. Here none can be made.
type Pipe struct{}

// NewPipe returns errors.ErrUnsupported.
func NewPipe(int) (*Pipe, error) { return nil, errors.ErrUnsupported }

// CanSplice reports false.
func CanSplice(net.Conn) bool { return false }

// Fill returns errors.ErrUnsupported.
func (*Pipe) Fill(net.Conn, int) (int, error) { return 0, errors.ErrUnsupported }

// SpliceTo returns errors.ErrUnsupported.
func (*Pipe) SpliceTo(net.Conn) (int, error) { return 0, errors.ErrUnsupported }

// Len returns 0.
func (*Pipe) Len() int { return 0 }

func (*Pipe) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

// Close does nothing.
func (*Pipe) Close() error { return nil }
