package queue

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"strconv"
	"time"
)

// maxLine bounds a line of the NATS protocol. The longest line is the greeting of a large cluster.
const maxLine = 32 << 10

// natsDialer opens the client's connection and does the TLS handshake itself, so that natsGuard reads plain text.
type natsDialer struct {
	ctx     context.Context
	session *session
	broker  *jetStream
	// err is the error of the dial, which the client does not always pass on.
	err error
}

// SkipTLSHandshake tells the client that Dial has already done the handshake.
func (*natsDialer) SkipTLSHandshake() bool { return true }

// Dial implements nats.CustomDialer.
func (d *natsDialer) Dial(network, address string) (conn net.Conn, _ error) {
	ctx, cancel := context.WithTimeout(d.ctx, brokerTimeout/2)
	defer cancel()
	raw, err := d.session.dial(ctx, network, address)
	d.err = err
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Unix(1, 0)) })()
	conn, d.err = d.greet(ctx, raw, address)
	if d.err != nil {
		_ = raw.Close()
	}
	return conn, d.err
}

// greet reads the server's greeting, starts TLS before or after it as needed, and wraps the connection in a natsGuard.
func (d *natsDialer) greet(ctx context.Context, conn net.Conn, address string) (_ net.Conn, err error) {
	if d.broker.tlsFirst {
		if conn, err = startTLS(ctx, conn, d.broker.tls, address); err != nil {
			return nil, err
		}
	}
	reader := bufio.NewReaderSize(conn, maxLine)
	greeting, err := reader.ReadSlice('\n')
	var info struct {
		TLSRequired bool `json:"tls_required"`
	}
	if text, ok := bytes.CutPrefix(greeting, []byte("INFO ")); err != nil || !ok || json.Unmarshal(text, &info) != nil {
		return nil, problemf("BrokerUnreachable",
			"%s does not greet as NATS does; check its port, and the key tlsHandshakeFirst.", address)
	}
	greeting = bytes.Clone(greeting)
	if !d.broker.tlsFirst && (d.broker.wantTLS || info.TLSRequired) {
		if conn, err = startTLS(ctx, conn, d.broker.tls, address); err != nil {
			return nil, err
		}
		reader.Reset(conn)
	}
	s := d.session
	return &natsGuard{
		Conn:     conn,
		reader:   reader,
		line:     greeting,
		limit:    s.config.messageSize,
		tooLarge: func() { s.fail(s.tooLarge("A message on " + s.config.topic)) },
	}, nil
}

var errFraming = errors.New("the server breaks NATS's protocol")

// natsGuard checks each protocol line before the client reads it. The client allocates whatever
// size a server declares for a message, and a tenant may control the server.
type natsGuard struct {
	net.Conn
	reader   *bufio.Reader
	limit    int
	tooLarge func()

	// line has been checked, and not yet passed to the client. payload is the number of bytes that follow it
	// unchecked. inMessage is set until the line ending after the payload has been read.
	line      []byte
	payload   int
	inMessage bool
}

func (g *natsGuard) Read(p []byte) (int, error) {
	if len(g.line) == 0 && g.payload > 0 {
		n, err := g.reader.Read(p[:min(len(p), g.payload)])
		g.payload -= n
		return n, err
	}
	if len(g.line) == 0 {
		if err := g.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, g.line)
	g.line = g.line[n:]
	return n, nil
}

// next reads and checks the next protocol line.
func (g *natsGuard) next() error {
	line, err := g.reader.ReadSlice('\n')
	switch {
	case err != nil:
		return err
	case g.inMessage && string(line) != "\r\n":
		return errFraming
	case g.inMessage:
		g.inMessage = false
	case bytes.ContainsAny(line[:1], "MmHh"):
		line := bytes.TrimSuffix(line, []byte("\r\n"))
		size, err := strconv.ParseUint(string(line[bytes.LastIndexAny(line, " \t")+1:]), 10, 63)
		if err != nil {
			return errFraming
		} else if size > uint64(g.limit) {
			g.tooLarge()
			return errFraming
		}
		g.payload = int(size)
		g.inMessage = true
	}
	g.line = line
	return nil
}
