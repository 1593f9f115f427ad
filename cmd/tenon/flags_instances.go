package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/app/cluster"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/pod"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/executor/worker/scale"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

func (f *flags) instances(memory *executor.Memory, disk *int64) {
	f.size(&memory.Default, "instance-memory", 256<<20, "an instance's memory limit, where its objects set none")
	f.size(&memory.Max, "max-instance-memory", 4<<30, "the highest memory limit that objects can set")
	f.size(disk, "instance-disk", 256<<20, "the size of an instance's /tmp")
	f.check(func() error {
		if memory.Default > memory.Max {
			return errors.New("--instance-memory is above --max-instance-memory; raise that too")
		}
		return nil
	})
}

func (f *flags) standby(into *standby.Bounds, most int) {
	f.IntVar(&into.Min, "standby-min", 2, "the fewest standby instances of each language in use")
	f.IntVar(&into.Max, "standby-max", most, "the most that demand can raise that to; 0 is no standby pool")
	f.check(func() error {
		switch {
		case into.Min < 0 || into.Max < 0 || into.Max > standby.MaxSize:
			return fmt.Errorf("--standby-min and --standby-max must be from 0 to %d", standby.MaxSize)
		case into.Max > 0 && into.Min > into.Max:
			return fmt.Errorf("--standby-min is %d, above --standby-max; lower it to %d or less", into.Min, into.Max)
		}
		return nil
	})
}

func (f *flags) hasWorkers(into *bool) {
	f.BoolVar(into, "workers", false, "the cluster has workers, which run the instances of the plans that ask for them")
}

// workers defines the controller's flags about workers.
func (f *flags) workers(pods *pod.Config, into *cluster.WorkerSettings) {
	f.hasWorkers(&pods.Workers)
	f.size(&pods.WorkerMemory, "worker-memory", 4<<30, "a worker's memory limit; an instance may have half of it")
	f.IntVar(&into.Min, "workers-min", 1, "the fewest workers of each language in use")
	f.count(&into.Max, "workers-max", 10, "the most workers of each language")
	f.duration(&into.Idle, "workers-idle", scale.DefaultIdle, "how long a worker is spare before it is removed")
	var all []string
	for _, language := range runtimes.Languages() {
		all = append(all, string(language))
	}
	names := f.StringSlice("workers-languages", all, "the languages that have workers")
	f.check(func() error {
		if into.Min < 0 || into.Min > into.Max {
			return fmt.Errorf("--workers-min must be from 0 to --workers-max, which is %d", into.Max)
		}
		for _, name := range *names {
			if !slices.Contains(all, name) {
				return fmt.Errorf("--workers-languages holds %q; choose from %s", name, strings.Join(all, ", "))
			}
			into.Languages = append(into.Languages, runtimes.Language(name))
		}
		return nil
	})
}

// pods defines the flags that shape the pods of instances and builds.
func (f *flags) pods(pods *pod.Config, dnsServers *[]netip.Prefix) {
	f.instances(&pods.Memory, &pods.Disk)
	cpu := f.String("instance-cpu", "10m", "a container's CPU request, where its objects set none")
	f.StringVar(&pods.AgentImage, "agent-image", "", "Tenon's own image")
	python := f.String("python-image", "python:3.13-slim", "the image of the built-in Python runtime")
	nodeJS := f.String("nodejs-image", "node:22-slim", "the image of the built-in Node.js runtime")
	golang := f.String("go-image", "golang:1.26", "the image that Go functions are compiled in")
	php := f.String("php-image", "php:8.4-cli", "the image of the built-in PHP runtime")
	ruby := f.String("ruby-image", "ruby:3.4-slim", "the image of the built-in Ruby runtime")
	f.StringVar(&pods.ComposerImage, "composer-image", "composer:2", "the image that a composer.json is installed in")
	f.BoolVar(&pods.ForFissionImages, "builtin-for-fission-images", false,
		"run the built-in runtimes in place of Fission's images for their languages")
	pull := cli.NewChoice(string(corev1.PullIfNotPresent), string(corev1.PullAlways), string(corev1.PullNever))
	f.Var(pull, "image-pull-policy", "that of functions' images")
	f.StringSliceVar(&pods.PullSecrets, "image-pull-secrets", nil,
		"pull Secrets for every pod, by their name in each tenant")
	f.StringVar(&pods.RuntimeClass, "runtime-class", "", "the RuntimeClass of every pod, such as gVisor's or Kata's")
	dns := f.StringSlice("dns-cidrs", nil, "DNS servers that functions may ask, beside those in kube-system")
	f.check(func() (err error) {
		pods.Images = map[runtimes.Language]string{
			runtimes.Python: *python, runtimes.NodeJS: *nodeJS, runtimes.Go: *golang,
			runtimes.PHP: *php, runtimes.Ruby: *ruby,
		}
		pods.PullPolicy = corev1.PullPolicy(pull.Value)
		if pods.AgentImage == "" {
			return errors.New("--agent-image must name Tenon's own image")
		}
		pods.CPU, err = resource.ParseQuantity(*cpu)
		if err != nil {
			return fmt.Errorf("--instance-cpu is %q; write an amount such as 10m", *cpu)
		}
		for _, text := range *dns {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return fmt.Errorf("--dns-cidrs holds %q; write ranges such as 169.254.20.10/32", text)
			}
			*dnsServers = append(*dnsServers, prefix.Masked())
		}
		return nil
	})
}
