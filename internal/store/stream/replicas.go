package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// The pauses of KeepReplicas, after a success and after a failure.
const replicasPeriod, replicasRetry = time.Minute, 2 * time.Second

// KeepReplicas gives each of Tenon's streams on the operator's servers the configured number of replicas, until ctx
// ends. Only the leading controller runs it. It checks periodically, because a process with an older setting may have
// made a stream since.
func (c *Conn) KeepReplicas(ctx context.Context, log *slog.Logger) {
	warnings := rate.Sometimes{Interval: time.Minute}
	for pause := time.Duration(0); !c.own && lifecycle.Sleep(ctx, pause); {
		pause = replicasPeriod
		err := c.scaleAll(ctx, log)
		if err != nil && ctx.Err() == nil {
			pause = replicasRetry
			warnings.Do(func() {
				log.Warn("cannot give the streams their replicas", "replicas", c.replicas, "error", err)
			})
		}
	}
}

func (c *Conn) scaleAll(ctx context.Context, log *slog.Logger) error {
	listing, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.check(listing); err != nil {
		return err
	}
	var names []string
	all := c.js.StreamNames(listing)
	for name := range all.Name() {
		if strings.HasPrefix(name, namePrefix) {
			names = append(names, name)
		}
	}
	failures := all.Err()
	for _, name := range names {
		if err := c.scale(ctx, name, log); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return failures
}

// scale sets the replicas of one stream. It changes nothing else, so limits that the operator has set on the server
// stay.
func (c *Conn) scale(ctx context.Context, name string, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c.configuring.Lock()
	defer c.configuring.Unlock()
	found, err := c.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	config := found.CachedInfo().Config
	ours := len(config.Subjects) == 1 && strings.HasPrefix(config.Subjects[0], subjectPrefix)
	if !ours || config.Replicas == c.replicas {
		return nil
	}
	config.Replicas = c.replicas
	if _, err := c.js.UpdateStream(ctx, config); err != nil {
		return err
	}
	log.Info("changed a stream's replicas", "stream", name, "replicas", c.replicas)
	return nil
}
