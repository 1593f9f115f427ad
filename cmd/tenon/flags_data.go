package main

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

func (f *flags) builds(into *build.Settings) {
	f.duration(&into.Timeout, "build-timeout", 10*time.Minute, "how long one build may take")
	m := &into.Mirrors
	f.mirror(&m.PyPI, "pypi-mirror", "the index for requirements.txt, such as https://mirror.example/simple")
	f.mirror(&m.NPM, "npm-mirror", "the registry for package.json")
	f.mirror(&m.Go, "go-mirror", "the module proxy for go.mod")
	f.mirror(&m.Composer, "composer-mirror", "the repository for composer.json")
	f.mirror(&m.RubyGems, "rubygems-mirror", "the source for a Gemfile")
}

func (f *flags) mirror(into *string, name, usage string) {
	// The variable is for a URL that holds a password, which should not be on the command line.
	variable := "TENON_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	f.StringVar(into, name, "", usage+" (default $"+variable+")")
	f.check(func() error {
		*into = cmp.Or(*into, strings.TrimSpace(os.Getenv(variable)))
		u, err := url.Parse(*into)
		isHTTP := err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
		if *into != "" && !isHTTP {
			return fmt.Errorf("--%s must be an http or https URL", name)
		}
		return nil
	})
}

func (f *flags) archives(into *blobs.Settings) {
	f.StringVar(&into.Bucket, "archive-bucket", "",
		"keep archives in S3, as s3://bucket?region=…, and not in the data directory")
	f.duration(&into.Retention, "archive-retention", 7*24*time.Hour, "how long an archive that nothing names is kept")
}

func (f *flags) streams(into *stream.Settings) {
	f.StringVar(&into.URL, "nats-url", "",
		"keep logs, usage, the audit trail and stored calls in these NATS servers, and not in the built-in one")
	f.StringVar(&into.CredentialsDir, "nats-credentials-dir", "", "where the files are that those servers ask for")
	f.count(&into.Replicas, "nats-replicas", 1, "how many of those servers keep each stream")
}

func (f *flags) logs(into *logs.Settings) {
	f.size(&into.PerTenant, "logs-per-tenant", 16<<20, "how much of one tenant's output is kept")
	f.size(&into.Total, "logs-total", 2<<30, "how much of all tenants' output is kept")
	f.duration(&into.Retention, "logs-retention", 72*time.Hour, "how long functions' output is kept")
}

func (f *flags) billing(into *billing.Settings) {
	f.duration(&into.Retention, "usage-retention", usage.DefaultLimits().Retention, "how long usage is kept")
	f.size(&into.Size, "usage-total", usage.DefaultLimits().Size, "how much usage is kept")
	f.duration(&into.Period, "usage-period", time.Minute, "how often usage is booked, and sent to the hooks")
	f.StringArrayVar(&into.URLs, "hook-url", nil, "where usage and lifecycle events go; it may be given several times")
	f.StringVar(&into.SecretFile, "hook-secret-file", "",
		"the file of the secrets that sign them (default $"+billing.SecretVariable+")")
	f.size(&into.Backlog, "hook-backlog", 1<<30, "how much of them may wait for a receiver")
	f.check(func() error {
		into.Secret = os.Getenv(billing.SecretVariable)
		return into.Check()
	})
}

func (f *flags) queues(into *queue.Settings) {
	f.StringVar(&into.KafkaBrokers, "kafka-brokers", "",
		"the Kafka for MessageQueueTriggers of the kind fission, as host:port with commas between")
	f.StringVar(&into.KafkaCredentialsDir, "kafka-credentials-dir", "",
		"where the files are that those brokers ask for")
	f.check(func() error { return into.Check() })
}
