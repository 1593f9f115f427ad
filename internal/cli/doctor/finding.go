package doctor

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

type status string

const (
	passed  status = "ok"
	warning status = "warning"
	failed  status = "failed"
	unknown status = "unknown"
)

type finding struct {
	Check   string   `json:"check"`
	Status  status   `json:"status"`
	Message string   `json:"message"`
	Details []string `json:"details,omitempty"`
	// Fix says in words what to do. Commands are the lines for a POSIX shell that do it.
	Fix      string   `json:"fix,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

func (s status) finding(format string, args ...any) finding {
	return finding{Status: s, Message: fmt.Sprintf(format, args...)}
}

func (f finding) with(details ...string) finding {
	f.Details = details
	return f
}

func (f finding) fix(advice string, commands ...string) finding {
	f.Fix = advice
	f.Commands = commands
	return f
}

// undetermined is the finding of a check that could not be made.
func undetermined(err error) finding {
	f := unknown.finding("Cannot tell: %v", err)
	if apierrors.IsForbidden(err) {
		return f.fix("Run doctor as a user who may do that, such as a cluster administrator.")
	}
	return f.fix("Run doctor again once the cause is gone.")
}
