package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// installation is a controller, a router and storage, as processes on this machine. They have the
// accounts, policies, flags and credentials that the chart gives them, and need no node.
type installation struct {
	binary, dir string
	chart       chart
	api         client.Client
	// addresses are the addresses at which the roles find each other.
	addresses map[string]string
	// token is the operator's token.
	token                       string
	controller, router, storage *replica
	started                     int
}

// replica is one process of a role.
type replica struct {
	role                rbac.Role
	adminURL, routerURL string
	cmd                 *exec.Cmd
	log                 string
	// memoryLimit is the chart's limit, in bytes. Nothing enforces it here.
	memoryLimit int64
	ended       chan struct{}
}

// startRoles starts the roles as local processes, and makes them the platform under test. stop
// ends the processes and, unless -keep is set, deletes the chart's objects.
func (p *platform) startRoles(ctx context.Context, o *options) (stop func() error, err error) {
	in := &installation{binary: o.roles, addresses: map[string]string{}}
	if in.chart, err = renderChart(ctx, o.chart, o.values); err != nil {
		return nil, err
	}
	if in.api, err = client.New(p.config, client.Options{}); err != nil {
		return nil, err
	}
	if err := in.chart.install(ctx, in.api); err != nil {
		return nil, err
	}
	stop = func() error {
		for _, role := range in.all() {
			role.stop()
		}
		if o.keep {
			return nil
		}
		return errors.Join(in.chart.uninstall(context.WithoutCancel(ctx), in.api), os.RemoveAll(in.dir))
	}
	if err := in.startAll(ctx, p); err != nil {
		return nil, errors.Join(err, stop())
	}
	p.kind, p.installation, p.adminToken, p.routerURL = roles, in, in.token, in.router.routerURL
	p.adminURLs = []string{in.controller.adminURL}
	progress("the roles run; their logs are in %s", in.dir)
	return stop, nil
}

func (in *installation) all() []*replica {
	return []*replica{in.router, in.controller, in.storage}
}

func (in *installation) startAll(ctx context.Context, p *platform) (err error) {
	if in.dir, err = os.MkdirTemp("", "tenon-bench"); err != nil {
		return err
	}
	for _, name := range []string{"storage", "streams", "controller", "controller-admin", "router"} {
		if in.addresses[name], err = freeAddress(); err != nil {
			return err
		}
	}
	for _, role := range []rbac.Role{rbac.Storage, rbac.Controller, rbac.Router} {
		if err := cmp.Or(in.writeCredentials(role), in.writeKubeconfig(ctx, p, role)); err != nil {
			return err
		}
	}
	in.storage, err = in.start(ctx, rbac.Storage,
		"--data-dir="+filepath.Join(in.dir, "data"), "--forward-addr=127.0.0.1:0",
		"--listen-addr="+in.addresses["storage"])
	if err != nil {
		return err
	}
	if in.controller, err = in.startController(ctx); err != nil {
		return err
	}
	in.router, err = in.startRouter(ctx, in.addresses["router"])
	return err
}

func (in *installation) startController(ctx context.Context) (*replica, error) {
	return in.start(ctx, rbac.Controller,
		"--listen-addr="+in.addresses["controller"], "--service-addr=127.0.0.1:0", "--scratch-dir="+in.dir,
		"--storage-addr="+in.addresses["storage"], "--router-addr="+in.addresses["router"], "--router-service=")
}

// startRouter returns once the router is ready, which also needs a leading controller. listenAddr
// is where the controller reaches the router.
func (in *installation) startRouter(ctx context.Context, listenAddr string) (*replica, error) {
	public, err := freeAddress()
	if err != nil {
		return nil, err
	}
	router, err := in.start(ctx, rbac.Router,
		"--router-addr="+public, "--listen-addr="+listenAddr, "--forward-addr=127.0.0.1:0",
		"--controller-addr="+in.addresses["controller"], "--identity-config=", "--shutdown-delay=0")
	if err == nil {
		router.routerURL = "http://" + public
	}
	return router, err
}

// start returns once the role is ready. The given flags override the chart's.
func (in *installation) start(ctx context.Context, role rbac.Role, flags ...string) (*replica, error) {
	var deployment appsv1.Deployment
	admin, err := freeAddress()
	if err := cmp.Or(err, in.chart.read("Deployment", role.Account(), &deployment)); err != nil {
		return nil, err
	}
	if role == rbac.Controller {
		admin = in.addresses["controller-admin"] // the same address after a restart
	}
	in.started++
	container := deployment.Spec.Template.Spec.Containers[0]
	home := in.home(role)
	name := fmt.Sprintf("%s-%d", role, in.started)
	r := &replica{
		role: role, adminURL: "http://" + admin, log: filepath.Join(in.dir, name+".log"),
		memoryLimit: container.Resources.Limits.Memory().Value(), ended: make(chan struct{}),
	}
	local := []string{"--admin-addr=" + admin, "--credentials-dir=" + home, "--stream-addr=" + in.addresses["streams"]}
	r.cmd = exec.Command(in.binary, slices.Concat(container.Args, flags, local)...)
	r.cmd.Env = []string{
		"KUBECONFIG=" + filepath.Join(home, "kubeconfig"),
		"POD_NAMESPACE=" + chartNamespace,
		"POD_NAME=" + name,
		fmt.Sprint("POD_MEMORY_LIMIT=", r.memoryLimit),
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			r.cmd.Env = append(r.cmd.Env, variable.Name+"="+variable.Value)
		}
	}
	if err := r.launch(); err != nil {
		return nil, err
	}
	if err := r.awaitReady(ctx); err != nil {
		r.stop()
		return nil, err
	}
	return r, nil
}

func (in *installation) home(role rbac.Role) string { return filepath.Join(in.dir, string(role)) }

func (in *installation) writeCredentials(role rbac.Role) error {
	var certificate, shared corev1.Secret
	err := cmp.Or(
		in.chart.read("Secret", role.Account()+"-tls", &certificate),
		in.chart.read("Secret", "tenon-credentials", &shared),
		os.Mkdir(in.home(role), 0o700))
	if err != nil {
		return err
	}
	in.token = string(shared.Data["admin-token"])
	maps.Copy(shared.Data, certificate.Data)
	for name, data := range shared.Data {
		err = cmp.Or(err, os.WriteFile(filepath.Join(in.home(role), name), data, 0o600))
	}
	return err
}

// writeKubeconfig gives the role a token of its own account.
func (in *installation) writeKubeconfig(ctx context.Context, p *platform, role rbac.Role) error {
	core, err := coreclient.NewForConfig(p.config)
	if err != nil {
		return err
	}
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(12 * 60 * 60))},
	}
	request, err = core.ServiceAccounts(chartNamespace).CreateToken(ctx, role.Account(), request,
		metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"bench": {
			Server: p.config.Host, TLSServerName: p.config.ServerName, InsecureSkipTLSVerify: p.config.Insecure,
			CertificateAuthority: p.config.CAFile, CertificateAuthorityData: p.config.CAData,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"bench": {Token: request.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"bench": {Cluster: "bench", AuthInfo: "bench"}},
		CurrentContext: "bench",
	}, filepath.Join(in.home(role), "kubeconfig"))
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (r *replica) launch() error {
	log, err := os.Create(r.log)
	if err != nil {
		return err
	}
	defer log.Close()
	r.cmd.Stdout, r.cmd.Stderr = log, log
	// In a process group of its own, the role survives an interrupt, and keeps running through the clean-up.
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := r.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = r.cmd.Wait() // its log says more
		close(r.ended)
	}()
	return nil
}

// check returns an error if the process has ended.
func (r *replica) check() error {
	select {
	case <-r.ended:
		log, _ := os.ReadFile(r.log)
		log = bytes.TrimSpace(log)
		return fmt.Errorf("the %s has ended, with %s. The last line of %s is: %s",
			r.role, r.cmd.ProcessState, r.log, log[bytes.LastIndexByte(log, '\n')+1:])
	default:
		return nil
	}
}

func (r *replica) awaitReady(ctx context.Context) error {
	return await(ctx, fmt.Sprintf("the %s to be ready", r.role), 10*time.Millisecond, func() (bool, error) {
		status, _, _ := get(ctx, http.DefaultClient, r.adminURL+"/readyz")
		return status == http.StatusOK, r.check()
	})
}

// stop returns once the process has ended. r may be nil.
func (r *replica) stop() {
	if r == nil {
		return
	}
	_ = r.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	defer time.AfterFunc(time.Minute, func() { _ = r.cmd.Process.Kill() }).Stop()
	<-r.ended
}
