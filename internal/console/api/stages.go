package api

import (
	"cmp"
	"fmt"
	"time"
)

// FunctionStage is a name that points at one of a function's revisions, and has a host and variables of its own.
type FunctionStage struct {
	Name       string            `json:"name"`
	Revision   int               `json:"revision" doc:"0 while it points at none"`
	CodeDigest string            `json:"code_digest" doc:"That of its revision"`
	AppURL     *string           `json:"app_url" doc:"The stage's own origin. Null where no domain is set"`
	Public     bool              `json:"public"`
	Env        map[string]string `json:"env" doc:"Its own variables, which win over those of its revision"`
	SecretEnv  map[string]string `json:"secret_env" doc:"Its own variables that come from secrets"`
}

// StageChanges is the body of PUT /functions/{name}/stages/{stage}. A field that is left out stays as it is.
type StageChanges struct {
	Revision  int                `json:"revision,omitempty" doc:"A new stage starts with the one in production"`
	Public    *bool              `json:"public,omitempty" doc:"Whether its host serves callers with no token. False by default"`
	Env       map[string]*string `json:"env,omitempty" doc:"Variables to set. null removes one, and the others stay"`
	SecretEnv map[string]*string `json:"secret_env,omitempty" doc:"Variables to take from secrets, as in DB_URL: DB_URL_STAGING"`
	NoCheck   bool               `json:"no_check,omitempty" doc:"Switch without loading the revision first"`
}

// UpdatedStage is the answer to PUT /functions/{name}/stages/{stage}.
type UpdatedStage struct {
	FunctionStage
	Unchecked string `json:"unchecked,omitempty" doc:"Why the revision has not been loaded, although no_check was not set"`
	Live      bool   `json:"live" doc:"False if a router did not have the change within 5 s"`
}

// Promotion is the body of POST /functions/{name}/promote. It names either a stage or a revision to promote.
type Promotion struct {
	From     string       `json:"from,omitempty" doc:"The stage whose revision moves on"`
	Revision int          `json:"revision,omitempty" doc:"The revision that moves on. With from, the one that this stage must still have"`
	To       string       `json:"to,omitempty" doc:"production by default"`
	Rollout  *RolloutPlan `json:"rollout,omitempty" doc:"Move production's calls in steps, and not at once"`
	NoCheck  bool         `json:"no_check,omitempty" doc:"Switch without loading the revision first"`
}

// RolloutPlan says how production's calls move to a revision.
type RolloutPlan struct {
	Share     int    `json:"share,omitempty" doc:"The percentage of the calls that it gets at once, 10 by default"`
	Step      int    `json:"step,omitempty" doc:"The percentage that each step adds, the share by default"`
	Interval  string `json:"interval,omitempty" doc:"The time between steps, from 1s to 24h. 1m by default"`
	MaxErrors *int   `json:"max_errors,omitempty" doc:"The percentage of failed calls above which all calls go back, 5 by default"`
}

// The defaults of a [RolloutPlan].
const (
	DefaultShare     = 10
	DefaultInterval  = "1m"
	DefaultMaxErrors = 5
)

// Complete returns the plan with its defaults filled in, or says which field is wrong.
func (p RolloutPlan) Complete() (RolloutPlan, error) {
	p.Share = cmp.Or(p.Share, DefaultShare)
	p.Step = cmp.Or(p.Step, p.Share)
	p.Interval = cmp.Or(p.Interval, DefaultInterval)
	p.MaxErrors = cmp.Or(p.MaxErrors, new(DefaultMaxErrors))
	interval, err := time.ParseDuration(p.Interval)
	switch {
	case p.Share < 1 || p.Share > 100:
		return p, fmt.Errorf("share is %d; use a percentage from 1 to 100", p.Share)
	case p.Step < 1 || p.Step > 100:
		return p, fmt.Errorf("step is %d; use a percentage from 1 to 100", p.Step)
	case *p.MaxErrors < 0 || *p.MaxErrors > 100:
		return p, fmt.Errorf("max_errors is %d; use a percentage from 0 to 100", *p.MaxErrors)
	case err != nil || interval < time.Second || interval > 24*time.Hour || len(p.Interval) > 32:
		return p, fmt.Errorf("interval is %.80q; write a time such as 30s or 5m, from 1s to 24h", p.Interval)
	}
	return p, nil
}

// The values of [Rollout.State].
const (
	RolloutRunning    = "running"
	RolloutSucceeded  = "succeeded"
	RolloutRolledBack = "rolled-back"
	RolloutCancelled  = "cancelled"
)

// Rollout is the answer to GET and DELETE /functions/{name}/rollout: a move of production's calls to a revision.
type Rollout struct {
	State     string    `json:"state" enum:"running,succeeded,rolled-back,cancelled"`
	From      int       `json:"from" doc:"The revision that production had"`
	To        int       `json:"to" doc:"The new revision"`
	Share     int       `json:"share" doc:"The percentage of the calls that the new revision gets now"`
	Step      int       `json:"step"`
	Interval  string    `json:"interval"`
	MaxErrors int       `json:"max_errors"`
	Message   string    `json:"message" doc:"What it waits for, or why it has ended"`
	StartedAt time.Time `json:"started_at"`
}
