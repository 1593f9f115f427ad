package launcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// parentTimeout bounds a parent's start, and each of its forks.
	parentTimeout = 20 * time.Second
	// maxComplaint is how much of a failed parent's last output is kept.
	maxComplaint = 600
)

// errParentGone means that a parent has ended without making the fork.
var errParentGone = errors.New("the parent has ended")

// parent is an interpreter that has done its runtime's imports, and forks on request. It lives in a view, with no
// network and no capabilities, outside of every sandbox. Being the owner of their user namespaces, it can enter them.
//
// Its descriptor 3 is a socket of packets. It sends one when it is ready, and exits when the socket is closed. Each
// packet to it is a JSON list of calls, and carries a stream socket and then the passed descriptors. For each, it
// forks a go-between, which makes the calls, forks the program, writes a forkReply to the stream, and exits when the
// stream is closed. The program closes all that the packet carried, and starts a process group.
//
// So a parent is sent nothing of a tenant. It holds an instance's descriptors only until the go-between is forked,
// before anything has passed through them.
type parent struct{ requests Socket }

// forkReply has the program's pid, or else the index of the call that failed and its error.
type forkReply struct{ Pid, Call, Errno int }

func (l *launcher) startParent(p Program) (*parent, error) {
	requests, theirRequests, err := SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	output, theirOutput, err := SocketPair(unix.SOCK_STREAM)
	if err != nil {
		CloseAll(theirRequests)
		return nil, errors.Join(err, requests.Close())
	}
	child, err := l.spawnParent(p, theirRequests, theirOutput)
	l.children.expect()
	CloseAll(theirRequests, theirOutput)
	if err != nil {
		return nil, errors.Join(err, requests.Close(), output.Close())
	}
	complaint := make(chan string, 1)
	go func() { complaint <- lastOutput(output) }()

	_ = requests.SetReadDeadline(time.Now().Add(parentTimeout))
	if _, _, err := requests.Receive(make([]byte, 16)); err != nil {
		child.discard()
		_ = requests.Close()
		_ = output.SetReadDeadline(time.Now().Add(time.Second))
		return nil, fmt.Errorf("the parent did not start (%s): %s", err.Error(), <-complaint)
	}
	CloseAll(child.pidfd)
	return &parent{requests: requests}, nil
}

func (l *launcher) spawnParent(p Program, requests, output int) (child process, err error) {
	nothing, err := openNull()
	if err != nil {
		return process{}, err
	}
	defer CloseAll(nothing)
	calls := slices.Concat(
		[]call{newCall("start a session", unix.SYS_SETSID)},
		// Descriptor 4 is taken, so that the interpreter has no use of its own for one that a fork is given.
		placeDescriptors(passed{0}, passed{1}, passed{1}, passed{2}, passed{0}),
		l.confinement.dropCapabilities,
		execute(p.Argv[0], p.Argv, p.Env),
	)
	err = onOwnThread(func() (err error) {
		if err := l.views.enter(p.View); err != nil {
			return err
		}
		child, err = spawn(0, []int{nothing, output, requests}, calls)
		return err
	})
	return child, err
}

// lastOutput reads a socket to its end, and closes it.
func lastOutput(output Socket) string {
	defer output.Close()
	var last []byte
	for buffer := make([]byte, maxComplaint); ; {
		size, err := output.Read(buffer)
		last = append(last, buffer[:size]...)
		last = last[max(len(last)-maxComplaint, 0):]
		if err != nil {
			return strings.TrimSpace(string(last))
		}
	}
}

// fork returns the new program.
func (p *parent) fork(descriptors []int, calls []call) (process, error) {
	request, err := json.Marshal(calls)
	if err != nil {
		return process{}, err
	}
	stream, theirs, err := SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return process{}, err
	}
	defer stream.Close()
	deadline := time.Now().Add(parentTimeout)
	_ = p.requests.SetWriteDeadline(deadline)
	err = p.requests.Send(request, slices.Concat([]int{theirs}, descriptors)...)
	CloseAll(theirs)
	if err != nil {
		return process{}, errParentGone
	}

	_ = stream.SetReadDeadline(deadline)
	var reply forkReply
	err = json.NewDecoder(stream).Decode(&reply)
	switch {
	case errors.Is(err, io.EOF):
		return process{}, errParentGone
	case err != nil:
		return process{}, fmt.Errorf("the parent does not answer: %w", err)
	case reply.Pid == 0:
		return process{}, &callError{calls[reply.Call], unix.Errno(reply.Errno)}
	}
	// Until the stream is closed the program is the go-between's child, so its pid cannot be reused.
	pidfd, err := unix.PidfdOpen(reply.Pid, 0)
	return process{pid: reply.Pid, pidfd: pidfd}, err
}
