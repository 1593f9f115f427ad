package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenon-faas/tenon/internal/app/serve/apiserver/memory"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

const logSubresource = "log"

// PodLogs opens the log of a pod's one container.
type PodLogs func(ctx context.Context, pod *corev1.Pod, span logs.Span) (*logs.InstanceReader, error)

// Pods returns the Pods that the server shows, for the caller to fill.
func (s *Server) Pods() *memory.Objects[*corev1.Pod] { return s.views.pods.objects }

func podKind() kind[*corev1.Pod] {
	return kind[*corev1.Pod]{
		name: "Pod", singular: "pod", shortNames: []string{"po"},
		empty: &corev1.Pod{}, emptyList: &corev1.PodList{},
		fields: func(p *corev1.Pod) fields.Set {
			return fields.Set{"status.phase": string(p.Status.Phase), "spec.nodeName": p.Spec.NodeName}
		},
		columns: []column[*corev1.Pod]{
			nameColumn[*corev1.Pod](),
			{"Ready", func(p *corev1.Pod) any {
				if p.Status.Phase == corev1.PodRunning {
					return "1/1"
				}
				return "0/1"
			}},
			{"Status", func(p *corev1.Pod) any { return string(p.Status.Phase) }},
			{"Restarts", func(*corev1.Pod) any { return "0" }}, // an instance that ends is replaced
			ageColumn[*corev1.Pod](),
		},
	}
}

// logRequest is the query of pods/log.
type logRequest struct {
	span       logs.Span
	timestamps bool
	limitBytes int64
}

func parseLogRequest(query url.Values, container string, now time.Time) (logRequest, error) {
	var errs []error
	flag := func(name string) bool {
		set, err := strconv.ParseBool(cmp.Or(query.Get(name), "false"))
		if err != nil {
			errs = append(errs, fmt.Errorf("%s must be true or false", name))
		}
		return set
	}
	number := func(name string, least, absent int64) int64 {
		if !query.Has(name) {
			return absent
		}
		n, err := strconv.ParseInt(query.Get(name), 10, 64)
		if err != nil || n < least {
			errs = append(errs, fmt.Errorf("%s must be a whole number, and at least %d", name, least))
		}
		return n
	}
	l := logRequest{
		span:       logs.Span{Tail: number("tailLines", 0, math.MaxInt64), Follow: flag("follow")},
		timestamps: flag("timestamps"), limitBytes: number("limitBytes", 1, math.MaxInt64),
	}
	if seconds := number("sinceSeconds", 1, 0); seconds > 0 {
		l.span.Since = now.Add(-time.Duration(min(seconds, math.MaxInt32)) * time.Second)
	}
	if text := query.Get("sinceTime"); text != "" {
		var err error
		l.span.Since, err = time.Parse(time.RFC3339, text)
		if err != nil || query.Has("sinceSeconds") {
			errs = append(errs, errors.New("sinceTime must be in RFC 3339, and does not go with sinceSeconds"))
		}
	}
	if name := query.Get("container"); name != "" && name != container {
		errs = append(errs, fmt.Errorf("the pod has no container %.64q; its only one is %q", name, container))
	}
	if flag("previous") {
		errs = append(errs, errors.New("an instance is never restarted, so it has no previous log; "+
			"`tenon logs` shows those of instances that are gone"))
	}
	if stream := query.Get("stream"); stream != "" && stream != corev1.LogStreamAll {
		errs = append(errs, errors.New("stream can only be All"))
	}
	return l, errors.Join(errs...)
}

func (v *views) serveLog(w http.ResponseWriter, r *http.Request, namespace, name string) {
	obj, err := v.pods.Get(request.WithNamespace(r.Context(), namespace), name, nil)
	if err != nil {
		writeError(w, err)
		return
	}
	pod := obj.(*corev1.Pod)
	asked, err := parseLogRequest(r.URL.Query(), pod.Spec.Containers[0].Name, time.Now())
	if err != nil {
		writeError(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	reader, err := v.logs(r.Context(), pod, asked.span)
	if errors.Is(err, logs.ErrTooManyFollowers) {
		writeError(w, apierrors.NewTooManyRequests(err.Error(), 0))
		return
	} else if err != nil {
		writeError(w, apierrors.NewServiceUnavailable(err.Error()))
		return
	}
	defer reader.Close()

	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	for left := asked.limitBytes; left > 0; {
		_ = http.NewResponseController(w).Flush()
		lines, err := reader.Next(r.Context())
		if errors.Is(err, io.EOF) || r.Context().Err() != nil {
			return
		}
		text := asked.format(lines)
		if err != nil { // the status has been sent
			text = fmt.Appendf(nil, "the log breaks off: %v\n", err)
		}
		written, failed := w.Write(text[:min(int64(len(text)), left)])
		left -= int64(written)
		if err != nil || failed != nil {
			return
		}
	}
}

func (l logRequest) format(lines []logs.Line) (text []byte) {
	for _, line := range lines {
		if l.timestamps {
			text = append(line.Time.AppendFormat(text, "2006-01-02T15:04:05.000000000Z07:00"), ' ')
		}
		text = append(append(text, line.Text...), '\n')
	}
	return text
}
