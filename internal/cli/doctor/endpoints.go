package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
)

// greeting is what the probe's listener sends on each connection. A connection alone proves nothing, because a
// service mesh's proxy accepts a connection even if it cannot reach the listener.
const greeting = "tenon doctor\n"

const callTimeout = 800 * time.Millisecond

func newListenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "listen", Short: "Be the listener of the NetworkPolicy probe", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return onProbePort(cmd.Context(), greet) },
	}
}

func newCallCommand() *cobra.Command {
	return &cobra.Command{
		Use: "call IP:PORT", Short: "Be the caller of the NetworkPolicy probe", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := netip.ParseAddrPort(args[0])
			if err != nil {
				return err
			}
			server := &http.Server{Handler: callHandler(target.String()), ReadHeaderTimeout: time.Second}
			return onProbePort(cmd.Context(), server.Serve)
		},
	}
}

// onProbePort runs serve until ctx ends.
func onProbePort(ctx context.Context, serve func(net.Listener) error) error {
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", probePort))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	if err := serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func greet(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		_, _ = io.WriteString(conn, greeting)
		_ = conn.Close()
	}
}

// callHandler answers the kubelet's readiness probe by making a new connection to target.
func callHandler(target string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := call(target); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

func call(target string) error {
	conn, err := net.DialTimeout("tcp", target, callTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(callTimeout)); err != nil {
		return err
	}
	got := make([]byte, len(greeting))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if string(got) != greeting {
		return errors.New("the answer is not the listener's")
	}
	return nil
}
