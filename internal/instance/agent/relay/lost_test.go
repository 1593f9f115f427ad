package relay

import (
	"net"
	"testing"
)

func TestARuntimeWhoseListenerClosesLateIsLost(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dial := func() (net.Conn, error) {
		conn, err := net.Dial("tcp", listener.Addr().String())
		_ = listener.Close() // only after it has queued one connection
		return conn, err
	}
	marked := false
	relay := New(NewAdmission(nil), Runtime{Dial: dial, Lost: func() { marked = true }}, nil)
	if lost := relay.checkLost(); !lost || !marked {
		t.Errorf("lost is %t, and marked %t", lost, marked)
	}
}
