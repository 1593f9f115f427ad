package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/app/cluster"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

func newWorkerCommand() *cobra.Command {
	cfg := &cluster.Worker{}
	cmd := &cobra.Command{Use: "worker", Short: "Run a cluster's instances as sandboxes in one pod", Args: cobra.NoArgs}
	f := newFlags(cmd.Flags())
	var installDir string
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if installDir != "" {
			return cluster.InstallWorker(installDir)
		}
		if err := f.apply(); err != nil {
			return err
		}
		cfg.Pod = os.Getenv("POD_UID")
		return cfg.Run(cmd.Context())
	}
	f.StringVar(&installDir, "install", "", "only copy this program into that directory, for another image to run")
	f.StringVar((*string)(&cfg.Language), "language", "", "the language of the instances")
	f.check(func() error {
		if !slices.Contains(runtimes.Languages(), cfg.Language) {
			return fmt.Errorf("--language must be one of %v", runtimes.Languages())
		}
		return nil
	})
	f.StringVar(&cfg.ListenAddr, "listen-addr", fmt.Sprint(":", podnames.AgentPort),
		"where the controller and the routers connect")
	f.StringVar(&cfg.AdminAddr, "admin-addr", ":9090", "the address of status and metrics")
	f.StringVar(&cfg.RouterAddr, "router-addr", "router.fission.svc:80", "where calls to router.fission go")
	f.StringVar(&cfg.CredentialsDir, "credentials-dir", "/var/run/tenon", "where the workers' Secret is mounted")
	f.StringVar(&cfg.ScratchDir, "scratch-dir", "/var/lib/tenon", "where code and sockets are kept")
	f.check(func() (err error) {
		cfg.ScratchDir, err = filepath.Abs(cfg.ScratchDir)
		return err
	})
	f.size(&cfg.CodeCache, "code-cache", 8<<30, "the most disk space for code")
	f.count(&cfg.MaxInstances, "max-instances", 1000, "the most instances in this worker")
	f.size(&cfg.Memory, "memory", 4<<30, "the memory limit of this container")
	f.size(&cfg.InstanceDisk, "instance-disk", 256<<20, "how much an instance may keep in /tmp")
	f.duration(&cfg.ShutdownGrace, "shutdown-grace", time.Minute, "how long calls may go on after a signal to stop")
	f.log(&cfg.Log)
	return cmd
}
