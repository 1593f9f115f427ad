package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// user is a tenant of the console, signed in with a demo login.
type user struct {
	*platform
	token, namespace string
}

func (u *user) send(ctx context.Context, method, path, contentType string, body io.Reader) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, u.consoleURL+path, body)
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"X-Auth-Token": {u.token}, "Content-Type": {contentType}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return string(answer), err
}

func (u *user) api(ctx context.Context, method, path string, fields map[string]any) (string, error) {
	body, _ := json.Marshal(fields)
	return u.send(ctx, method, "/console/api"+path, "application/json", bytes.NewReader(body))
}

// codeReturning returns a Python function that answers with the given version.
func codeReturning(version int) string {
	return fmt.Sprintf("def main(event, context):\n    return '%d'\n", version)
}

// version calls the function f, and returns the version that it answers with.
func (u *user) version(ctx context.Context) (int, error) {
	answer, err := u.send(ctx, http.MethodGet, "/fn/f", "", nil)
	version, bad := strconv.Atoi(answer)
	return version, cmp.Or(err, bad)
}

// newUser signs in, deploys a Python function and calls it.
func (p *platform) newUser(ctx context.Context) (*user, error) {
	return p.timeNewUser(ctx, &firstSteps{})
}

// firstSteps holds the durations of new users' first three requests.
type firstSteps struct{ signIn, deploy, call samples }

func (p *platform) timeNewUser(ctx context.Context, steps *firstSteps) (*user, error) {
	u := &user{platform: p, token: "bench " + rand.Text()}
	var who struct{ Namespace string }
	err := steps.signIn.time(func() error {
		answer, err := u.api(ctx, http.MethodPost, "/auth", map[string]any{"token": u.token})
		return cmp.Or(err, json.Unmarshal([]byte(answer), &who))
	})
	u.namespace = who.Namespace
	if err != nil {
		return nil, err
	}
	err = steps.deploy.time(func() error { return u.create(ctx, "f") })
	if err != nil {
		return u, err
	}
	return u, steps.call.time(func() error {
		_, err := u.version(ctx)
		return err
	})
}

// markForCleanUp labels the user's namespace, so that it is deleted with the run's other namespaces. u may be nil.
func (u *user) markForCleanUp(ctx context.Context) error {
	if u == nil {
		return nil
	}
	return u.setLabel(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: u.namespace}}, runLabel, u.id)
}

// signUps times the first steps of demo logins that have never been used. On a cluster, their tenants stay
// until the end, because deleting a tenant takes longer than the gap between two sign-ups.
func (p *platform) signUps(ctx context.Context) ([]row, error) {
	limit := 700 * time.Millisecond
	if p.kind == serve {
		limit = 400 * time.Millisecond
	}
	var all samples
	var steps firstSteps
	for range 15 {
		time.Sleep(p.arrivalGap())
		var u *user
		err := all.time(func() (err error) {
			u, err = p.timeNewUser(ctx, &steps)
			return err
		})
		if err = cmp.Or(err, u.markForCleanUp(ctx)); err == nil && p.kind == serve {
			err = p.cleanUp(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	progress("p50 of the sign-in %s, the deploy %s, the call %s",
		ms(steps.signIn.percentile(50)), ms(steps.deploy.percentile(50)), ms(steps.call.percentile(50)))
	return []row{timeRow("sign-in → deploy → first 200, Python"+p.where(), all, nil, limit)}, nil
}

// uploads compares the server's resident memory before ten uploads with its peak during them.
func (p *platform) uploads(ctx context.Context) ([]row, error) {
	const uploads, size, limit = 10, 50<<20 - 1024, 100
	u, err := p.newUser(ctx)
	if err := cmp.Or(err, u.markForCleanUp(ctx)); err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	w, _ := zipper.CreateHeader(&zip.FileHeader{Name: "data.bin"}) // writing to a buffer cannot fail
	_, _ = io.CopyN(w, rand.Reader, size)
	_ = zipper.Close()

	const resident = "process_resident_memory_bytes"
	before, err := p.metric(ctx, resident)
	var sending errgroup.Group
	var ended atomic.Int64
	for n := range uploads {
		sending.Go(func() error {
			defer ended.Add(1)
			return u.upload(ctx, fmt.Sprint("large-", n), archive.Bytes())
		})
	}
	peak := before
	for ; err == nil && ended.Load() < uploads; time.Sleep(20 * time.Millisecond) {
		var now float64
		now, err = p.metric(ctx, resident)
		peak = max(peak, now)
	}
	added := (peak - before) / (1 << 20)
	measured := fmt.Sprintf("%.1f MiB", added)
	result := row{"memory for ten uploads of 50 MiB at once", measured, fmt.Sprintf("≤ %d MiB", limit), added <= limit}
	return []row{result}, cmp.Or(sending.Wait(), err)
}

func (u *user) upload(ctx context.Context, name string, archive []byte) error {
	r, w := io.Pipe()
	form := multipart.NewWriter(w)
	go func() {
		err := cmp.Or(form.WriteField("name", name), form.WriteField("language", "python"))
		part, partErr := form.CreateFormFile("archive", "large.zip")
		if err = cmp.Or(err, partErr); err == nil {
			_, err = part.Write(archive)
		}
		w.CloseWithError(cmp.Or(err, form.Close()))
	}()
	_, err := u.send(ctx, http.MethodPost, "/console/api/functions", form.FormDataContentType(), r)
	return err
}
