package v1

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TimeTrigger calls a function on a schedule.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name=Cron,type=string,JSONPath=`.spec.cron`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Last,type=string,JSONPath=`.status.lastRun`
// +kubebuilder:printcolumn:name=Next,type=string,JSONPath=`.status.nextRun`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type TimeTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   TimeTriggerSpec   `json:"spec"`
	Status TimeTriggerStatus `json:"status,omitzero"`
}

// TimeTriggerSpec is a schedule and the call that it makes.
type TimeTriggerSpec struct {
	// Cron has five fields, or six with seconds first, or is a descriptor such as @hourly.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^ *((CRON_)?TZ=[^ ]+ +)?(@.+|([^ @]+ +){4,5}[^ ]+) *$')",message="must have five fields, or six with seconds first, or be a descriptor such as @hourly"
	Cron string `json:"cron"`
	// +required
	FunctionReference FunctionReference `json:"functionref"`
	// Method is POST when blank.
	// +kubebuilder:validation:Enum="";GET;HEAD;POST;PUT;PATCH;DELETE;CONNECT;OPTIONS;TRACE
	Method string `json:"method,omitempty"`
	// Subpath is / when blank.
	Subpath string `json:"subpath,omitempty"`
}

// TimeTriggerStatus says when a trigger has run, and when it runs next.
type TimeTriggerStatus struct {
	// Cron is the schedule that the rest is about, and Since is when that was set.
	Cron  string       `json:"cron,omitempty"`
	Since *metav1.Time `json:"since,omitempty"`
	// LastRun is written before the call, so that no tick is called twice.
	LastRun *metav1.Time `json:"lastRun,omitempty"`
	NextRun *metav1.Time `json:"nextRun,omitempty"`
	// PendingRun is LastRun until the function has been sent that tick.
	PendingRun *metav1.Time `json:"pendingRun,omitempty"`
	// LastResult is the status that the function answered, or why it did not.
	LastResult string `json:"lastResult,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Schedule gives a TimeTrigger's ticks.
// +kubebuilder:object:generate=false
type Schedule struct {
	parsed cron.Schedule
	// Zone is the time zone in which the schedule is interpreted.
	Zone *time.Location
	// Since is before the first tick, and gives @every its phase.
	Since time.Time
}

// After returns the first tick after t, or the zero time if there is none.
func (s Schedule) After(t time.Time) time.Time {
	if t.Before(s.Since) {
		t = s.Since
	}
	if every, ok := s.parsed.(cron.ConstantDelaySchedule); ok {
		return t.Add(every.Delay - t.Sub(s.Since)%every.Delay).In(s.Zone)
	}
	return newWallClock(*s.parsed.(*cron.SpecSchedule), s.Zone).after(t).In(s.Zone)
}

// ZoneName returns the zone's name for messages. For the local zone, that is its abbreviation.
func (s Schedule) ZoneName() string {
	if s.Zone != time.Local {
		return s.Zone.String()
	}
	name, _ := s.Since.Local().Zone()
	return name
}

// Schedule parses spec.cron. If the schedule has just been edited, it starts at now.
func (t *TimeTrigger) Schedule(now time.Time) (Schedule, error) {
	s := Schedule{Zone: time.Local, Since: now.Truncate(time.Second)}
	switch status := t.Status; {
	case status.Cron == t.Spec.Cron && status.Since != nil:
		s.Since = status.Since.Time
	case t.Generation == 1:
		s.Since = t.CreationTimestamp.Time
	}
	spec := strings.TrimSpace(t.Spec.Cron)
	if strings.Contains(spec, "TZ=") && !strings.Contains(spec, " ") { // the parser panics on this
		return s, errors.New("it names a zone and no schedule")
	}
	const options = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor
	parser := cron.NewParser(options)
	var err error
	if s.parsed, err = parser.Parse(spec); err != nil {
		return s, err
	}
	if fields, ok := s.parsed.(*cron.SpecSchedule); ok {
		s.Zone = fields.Location
	}
	if _, text, ok := strings.Cut(spec, "@every "); ok {
		if period, _ := time.ParseDuration(text); period <= 0 {
			return s, errors.New("the time after @every must be above 0")
		}
	}
	if s.After(now).IsZero() {
		return s, errors.New("it names a date that never comes")
	}
	return s, nil
}

// Target returns the path and query that the function is called with.
func (s *TimeTriggerSpec) Target() (*url.URL, error) {
	return url.ParseRequestURI("/" + strings.TrimLeft(s.Subpath, "/"))
}

// Validate reports what is wrong with t.
func (t *TimeTrigger) Validate() error {
	if err := t.Problem(); err != nil {
		return err
	}
	if _, err := t.Schedule(time.Now()); err != nil {
		return fmt.Errorf("spec.cron: %w", err)
	}
	if _, err := t.Spec.Target(); err != nil {
		return fmt.Errorf("spec.subpath: %w", errors.Unwrap(err))
	}
	return t.Spec.FunctionReference.validateByName()
}
