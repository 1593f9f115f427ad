package invoke

import (
	"context"
	"net"
	"slices"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAServiceIsLookedUpOnlyOnceUntilItMoves(t *testing.T) {
	const name = "routers.test:8443"
	var service net.Listener
	listen := func() string {
		var err error
		service, err = net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		return service.Addr().String()
	}
	var asked []string
	d := &serviceDialer{connect: func(ctx context.Context, network, address string) (net.Conn, error) {
		asked = append(asked, address)
		if address == name {
			address = service.Addr().String()
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	}}
	dialTwice := func() {
		for range 2 {
			conn, err := d.dial(t.Context(), "tcp", name)
			testenv.Must(t, err)
			testenv.Must(t, conn.Close())
		}
	}

	first := listen()
	dialTwice()
	old := service
	second := listen()
	defer service.Close()
	testenv.Must(t, old.Close())
	dialTwice()
	if want := []string{name, first, first, name, second}; !slices.Equal(asked, want) {
		t.Errorf("it dialled %q, want %q", asked, want)
	}
}
