package stream

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func open(t *testing.T, conn *Conn) *Stream {
	t.Cleanup(func() { _ = conn.Close() })
	return conn.Stream(Config{Name: "test", MaxBytes: 1 << 40, MaxAge: time.Hour})
}

func appendOne(t *testing.T, s *Stream) error {
	_, err := s.Append(t.Context(), "a.b", "", []byte("data"))
	return err
}

// refused waits for the cause, which the client learns in the background.
func refused(t *testing.T, s *Stream, cause string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if err := appendOne(t, s); err == nil {
			t.Fatal("the message was stored")
		} else if !strings.Contains(strings.ToLower(err.Error()), cause) {
			return err
		}
		return nil
	})
}

func TestMessagesOutlastTheServerAndAnIDIsStoredOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for range 2 {
		own, err := Embed(dir, quiet())
		testenv.Must(t, err)
		s := open(t, own.Connect())
		testenv.Must(t, s.Configure(t.Context()))
		for i, subject := range []string{"a.x", "b.x", "a.y"} {
			_, err := s.Append(t.Context(), subject, fmt.Sprint("id", i), []byte(subject))
			testenv.Must(t, err)
		}
		page, err := s.Read(t.Context(), "a.*", 1)
		testenv.Must(t, err)
		want := fmt.Sprint([]Message{{1, "id0", []byte("a.x"), "a.x"}, {3, "id2", []byte("a.y"), "a.y"}})
		if got := fmt.Sprint(page); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		own.Close()
	}
}

func TestSearchAndPurgeKeepToTheirSubjects(t *testing.T) {
	t.Parallel()
	own, err := Embed(t.TempDir(), quiet())
	testenv.Must(t, err)
	defer own.Close()
	s, ctx := open(t, own.Connect()), t.Context()
	stored, stop, err := s.Watch(ctx, "0")
	testenv.Must(t, err)
	defer stop()
	const count = 30
	for i := range byte(count) {
		_, err := s.Append(ctx, fmt.Sprint(i%3), "", []byte{i})
		testenv.Must(t, err)
	}
	<-stored
	for want := byte(0); want <= count; want += 3 {
		before, err := s.Search(ctx, "0", count, func(m Message) bool { return m.Data[0] >= want })
		testenv.Must(t, errors.Join(err, s.Purge(ctx, "0", before)))
		if first, err := s.Next(ctx, "0", 1); err != nil || (first == nil) != (want == count) || first != nil && first.Data[0] != want {
			t.Fatalf("after a purge up to %d, the first is %v (%v)", want, first, err)
		}
	}
	if rest, err := s.Read(ctx, "*", 1); err != nil || len(rest) != count*2/3 {
		t.Errorf("the other subjects have %d messages (%v)", len(rest), err)
	}
}

func TestKeyedRecords(t *testing.T) {
	t.Parallel()
	own, err := Embed(t.TempDir(), quiet())
	testenv.Must(t, err)
	defer own.Close()
	if !own.running.Load().JetStreamConfig().SyncAlways {
		t.Error("the server acknowledges what is not on the disk")
	}
	conn := own.Connect()
	swapsKeyedRecords(t, open(t, conn))
	small := conn.Stream(Config{Name: "small", MaxBytes: 100, Queue: true})
	if _, err := small.Append(t.Context(), "a", "", make([]byte, 200)); !IsFull(err) {
		t.Errorf("a full queue gave %v", err)
	}
}

func swapsKeyedRecords(t *testing.T, s *Stream) {
	t.Helper()
	first, err := s.SwapAmong(t.Context(), "key.>", "key.waiting", 0, []byte("1"))
	testenv.Must(t, err)
	second, err := s.SwapAmong(t.Context(), "key.>", "key.done", first, []byte("2"))
	testenv.Must(t, err)
	for _, stale := range []uint64{0, first} {
		if _, err := s.SwapAmong(t.Context(), "key.>", "key.dead", stale, nil); !IsConflict(err) {
			t.Errorf("a swap of the version %d gave %v", stale, err)
		}
	}
	if got, err := s.Latest(t.Context(), "key.>"); err != nil || got.Sequence != second || got.Subject+string(got.Data) != "key.done2" {
		t.Errorf("the latest is %v: %v", got, err)
	}
	testenv.Must(t, errors.Join(s.Delete(t.Context(), first), s.Delete(t.Context(), first)))
	if got, err := s.Latest(t.Context(), "key.waiting"); got != nil || err != nil {
		t.Errorf("what was deleted is %v: %v", got, err)
	}
	index, err := s.Index(t.Context(), "key.*")
	if err != nil || fmt.Sprint(index.Subjects) != "[key.done]" || index.Bytes == 0 || index.MaxBytes != s.config.MaxBytes {
		t.Errorf("the index is %+v: %v", index, err)
	}
}

func TestOnlyTheNamedRolesOfTheInstallationGetIn(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	own, err := Listen(t.TempDir(), "127.0.0.1:0", ca.Identity(t, pki.Storage).Server(Protocol, pki.Controller, pki.Console), quiet())
	testenv.Must(t, err)
	defer own.Close()
	as := func(id *pki.Identity) *Stream { return open(t, Dial(own.Addr(), id.Client(Protocol, pki.Storage))) }
	for _, role := range []pki.Role{pki.Controller, pki.Console} {
		s := as(ca.Identity(t, role))
		testenv.Eventually(t, func() error { return appendOne(t, s) })
	}
	stranger, err := pki.New(testenv.NewCA(t).Identity(t, pki.Controller).Certificate, ca.PEM)
	testenv.Must(t, err)
	refused(t, as(ca.Identity(t, pki.Router)), "certificate")
	refused(t, as(stranger), "certificate")
}

func TestAServerThatComesLateOrLosesItsFilesIsUsed(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	address := silent.Addr().String()
	s := open(t, Dial(address, ca.Identity(t, pki.Controller).Client(Protocol, pki.Storage)))
	select {
	case <-s.conn.tried:
		t.Error("Dial has waited for a server that does not answer")
	default:
	}
	config := ca.Identity(t, pki.Storage).Server(Protocol, pki.Controller)
	if _, err := Listen(t.TempDir(), address, config, quiet()); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a port that is taken gave %v", err)
	}
	testenv.Must(t, silent.Close())
	for range 2 {
		own, err := Listen(t.TempDir(), address, config, quiet())
		testenv.Must(t, err)
		testenv.Eventually(t, func() error { return appendOne(t, s) })
		own.Close()
	}
}

func startOperatorsServer(t *testing.T, opts *server.Options) *server.Server {
	opts.StoreDir = t.TempDir()
	opts.Host = "127.0.0.1"
	opts.Port = server.RANDOM_PORT
	opts.JetStream = true
	opts.NoSigs = true
	opts.JetStreamMaxStore = maxStore
	theirs, err := server.NewServer(opts)
	testenv.Must(t, err)
	t.Cleanup(func() { shutDown(theirs) })
	theirs.Start()
	if !theirs.ReadyForConnections(time.Minute) {
		t.Fatal("NATS takes no connections")
	}
	return theirs
}

func TestTheOperatorsServers(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	client := ca.Identity(t, pki.Controller).Certificate
	key, err := x509.MarshalPKCS8PrivateKey(client.PrivateKey)
	testenv.Must(t, err)
	asPEM := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	for name, c := range map[string]struct {
		opts  *server.Options
		files map[string]string
	}{
		"token":    {&server.Options{Authorization: "sesame"}, map[string]string{"token": "sesame"}},
		"password": {&server.Options{Username: "tenon", Password: "sesame"}, map[string]string{"user": "tenon", "password": "sesame"}},
		"certificate": {
			&server.Options{TLSConfig: ca.Identity(t, "localhost").Server(Protocol, pki.Controller), TLSTimeout: 60},
			map[string]string{
				"ca.crt": string(ca.PEM), "tls.crt": asPEM("CERTIFICATE", client.Leaf.Raw), "tls.key": asPEM("PRIVATE KEY", key),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			theirs := startOperatorsServer(t, c.opts)
			settings := Settings{URL: "nats://" + strings.Replace(theirs.Addr().String(), "127.0.0.1", "localhost", 1)}
			conn, err := settings.Dial()
			testenv.Must(t, err)
			refused(t, open(t, conn), map[bool]string{true: "authorization", false: "certificate"}[c.opts.TLSConfig == nil])

			settings.CredentialsDir = t.TempDir()
			for file, text := range c.files { // as Windows saves them
				saved := "\uFEFF" + strings.ReplaceAll(text+"\n", "\n", "\r\n")
				testenv.Must(t, os.WriteFile(filepath.Join(settings.CredentialsDir, file), []byte(saved), 0o600))
			}
			conn, err = settings.Dial()
			testenv.Must(t, err)
			s := open(t, conn)
			testenv.Eventually(t, func() error { return appendOne(t, s) })
		})
	}
}

// startThree returns a cluster of the operator's.
func startThree(t *testing.T) (servers []*server.Server, urls []string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	testenv.Must(t, free.Close())
	routes := server.RoutesFromStr("nats://" + free.Addr().String())
	for i := range 3 {
		opts := &server.Options{ServerName: fmt.Sprint("n", i), Routes: routes}
		opts.Cluster = server.ClusterOpts{Name: "theirs", Host: "127.0.0.1", Port: server.RANDOM_PORT}
		if i == 0 {
			opts.Cluster.Port = free.Addr().(*net.TCPAddr).Port
		}
		theirs := startOperatorsServer(t, opts)
		servers = append(servers, theirs)
		urls = append(urls, theirs.Addr().String())
	}
	testenv.Eventually(t, func() error {
		if !slices.ContainsFunc(servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 }) {
			return errors.New("the servers have not found each other")
		}
		return nil
	})
	return servers, urls
}

func TestEveryStreamFollowsTheReplicas(t *testing.T) {
	t.Parallel()
	servers, urls := startThree(t)
	dial := func(replicas int) *Conn {
		conn, err := Settings{URL: strings.Join(urls, ","), Replicas: replicas}.Dial()
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		testenv.Eventually(t, func() error { return conn.check(t.Context()) })
		return conn
	}
	soon := func(check func(context.Context) error) {
		t.Helper()
		testenv.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second) // an election swallows requests
			defer cancel()
			return check(ctx)
		})
	}
	configs := []Config{
		{Name: "calls", MaxBytes: 1 << 20, MaxPerSubject: 1, Queue: true, Rising: true},
		{Name: "audit", MaxBytes: 1 << 20, MaxAge: time.Hour},
	}
	before := dial(1)
	for _, config := range configs {
		soon(func(ctx context.Context) error {
			_, err := before.Stream(config).Append(ctx, "a", "once", []byte("accepted"))
			return err
		})
	}
	soon(func(ctx context.Context) error {
		_, err := before.js.CreateStream(ctx, jetstream.StreamConfig{Name: "TENON_OF_ANOTHER", Subjects: []string{"orders"}})
		return err
	})

	after := dial(3)
	defer lifecycle.Start(t.Context(), func(ctx context.Context) { after.KeepReplicas(ctx, quiet()) })()
	var leader string
	for _, config := range configs {
		soon(func(ctx context.Context) error {
			found, err := after.js.Stream(ctx, after.Stream(config).config.Name)
			if err != nil {
				return err
			}
			cluster := found.CachedInfo().Cluster
			lags := func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Lag > 0 }
			if len(cluster.Replicas) != 2 || slices.ContainsFunc(cluster.Replicas, lags) {
				return fmt.Errorf("%s is on %+v", config.Name, cluster)
			}
			leader = cluster.Leader
			return nil
		})
		soon(before.Stream(config).Configure) // a process of the old setting does not undo it
	}
	soon(func(ctx context.Context) error {
		found, err := after.js.Stream(ctx, "TENON_OF_ANOTHER")
		if err == nil && found.CachedInfo().Config.Replicas != 1 {
			t.Error("a stream that is not Tenon's was changed")
		}
		return err
	})
	shutDown(servers[slices.IndexFunc(servers, func(s *server.Server) bool { return s.Name() == leader })])
	for _, config := range configs {
		soon(func(ctx context.Context) error {
			if got, err := after.Stream(config).Latest(ctx, "a"); got == nil || string(got.Data) != "accepted" {
				return fmt.Errorf("without its first server %s has %v: %w", config.Name, got, err)
			}
			return nil
		})
	}
}

func TestAReplicatedStreamOutlivesAServer(t *testing.T) {
	t.Parallel()
	servers, urls := startThree(t)
	conn, err := Settings{URL: strings.Join(urls, ", "), Replicas: 3}.Dial()
	testenv.Must(t, err)
	defer conn.Close()
	s := conn.Stream(Config{Name: "test", MaxBytes: 1 << 20, MaxAge: time.Hour})
	testenv.Eventually(t, func() error { return s.Configure(t.Context()) })
	swapsKeyedRecords(t, s)
	for i, id := range []string{"before", "after"} {
		testenv.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second) // an election swallows requests
			defer cancel()
			_, err := s.Append(ctx, "a", id, nil)
			if page, readErr := s.Read(ctx, "a", 1); err != nil || len(page) != i+1 {
				return fmt.Errorf("read %v: %w", page, errors.Join(err, readErr))
			}
			return nil
		})
		shutDown(servers[0])
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	broken := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(broken, "ca.crt"), []byte("not PEM"), 0o600))
	for settings, want := range map[Settings]string{
		{URL: "http://tenon:sesame@127.0.0.1"}:          "--nats-url must be like",
		{URL: "nats://127.0.0.1,"}:                      "--nats-url must be like",
		{URL: "127.0.0.1", CredentialsDir: t.TempDir()}: "has none of",
		{URL: "127.0.0.1", CredentialsDir: broken}:      "ca.crt holds no certificate",
	} {
		if _, err := settings.Dial(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%+v gave %v, want %q", settings, err, want)
		}
	}
}

func TestAStreamKeepsToNewLimits(t *testing.T) {
	t.Parallel()
	own, err := Embed(t.TempDir(), quiet())
	testenv.Must(t, err)
	defer own.Close()
	s := open(t, own.Connect())
	testenv.Must(t, appendOne(t, s))
	testenv.Must(t, s.conn.Stream(Config{Name: "test", MaxBytes: 1 << 20, MaxAge: 100 * time.Millisecond}).Configure(t.Context()))
	testenv.Eventually(t, func() error {
		if last, err := s.Last(context.Background(), ">"); err != nil || last != nil {
			return fmt.Errorf("there is still %v (%w)", last, err)
		}
		return nil
	})
}
