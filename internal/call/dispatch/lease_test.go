package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/leasetest"
	"github.com/tenon-faas/tenon/test/testenv"
)

// remoteSubject is a dispatcher with no connection. The test applies the controller's updates itself.
type remoteSubject struct {
	dispatcher *Dispatcher
	view       lease.View
	key        versions.Key
}

func (s *remoteSubject) Acquire(ctx context.Context) (lease.Lease, error) {
	return s.dispatcher.Acquire(ctx, "acme", s.key.String())
}

func (s *remoteSubject) AddInstance() {
	s.view.Instances = append(s.view.Instances, link.Endpoint{ID: strconv.Itoa(len(s.view.Instances) + 1)})
	s.dispatcher.apply(update{Views: []lease.View{s.view}}, false)
}

func (*remoteSubject) InstanceOf(l lease.Lease) int {
	n, _ := strconv.Atoi(l.(*remoteLease).instance.id)
	return n
}

func (*remoteSubject) Function() (string, types.UID) { return "hello", "uid" }

func TestTheRemoteLeaseKeepsTheContract(t *testing.T) {
	leasetest.Run(t, func(_ *testing.T, config leasetest.Config) leasetest.Subject {
		view := viewOf(config.Limit)
		view.OnceOnly = config.OnceOnly
		if config.Spread {
			view.Limit, view.Target = 400, 20
		}
		objects, key := &world{}, versions.Key{Function: "hello"}
		if config.Version {
			objects.setVersion(fissionv1.FunctionSpec{FunctionTimeout: leasetest.VersionTimeout})
			key.Version = "hello-v1"
		}
		view.Function = key.ID("uid")
		return &remoteSubject{view: view, key: key, dispatcher: NewDispatcher(Options{
			Functions: objects, QueueDepth: config.QueueDepth, Metrics: prometheus.NewRegistry(),
			DialAgent: func(link.Endpoint) (net.Conn, error) { return nil, errors.New("the contract sends nothing") },
		})}
	})
}

// Routers and controllers of two releases meet during an upgrade.
func TestTheMessagesKeepTheirEncodedNames(t *testing.T) {
	for text, message := range map[string]any{
		`{"Endings":[{"Function":"f","Instance":"i","Why":null}],"Claims":[{"Pod":"p","Namespace":"n","UID":"u"}]}`: update{
			Exits: []exit{{Function: "f", Instance: "i"}}, Owners: []podOwner{{"p", "n", "u"}},
		},
		`{"Namespace":"","Name":"","Function":"","Calls":0,"Waiting":0,"Known":0,"Last":0,"Discard":["a"],"Doubt":["b"]}`: lease.Demand{
			Discard: []string{"a"}, Unreachable: []string{"b"},
		},
	} {
		encoded, err := json.Marshal(message)
		testenv.Must(t, err)
		if string(encoded) != text {
			t.Errorf("got  %s\nwant %s", encoded, text)
		}
	}
}
