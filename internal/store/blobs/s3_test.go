package blobs_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"gocloud.dev/blob"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

func setenv(t *testing.T, environ []string) {
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func refusal(t *testing.T, url string, texts ...string) error {
	t.Helper()
	_, err := blobs.OpenBucket(t.Context(), url, t.TempDir())
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("opening %s gave %v, want %q", url, err, text)
		}
	}
	return err
}

func TestS3(t *testing.T) {
	s3 := testenv.StartS3(t)
	setenv(t, s3.Environ)
	in := func(folder string) string { return strings.Replace(s3.URL, "?", "/"+folder+"?", 1) }
	open := func(t *testing.T, folder string) *blobs.Archives {
		archives, err := blobs.OpenBucket(t.Context(), in(folder), t.TempDir())
		testenv.Must(t, err)
		t.Cleanup(func() { _ = archives.Close() })
		return archives
	}

	t.Run("Fission's API", func(t *testing.T) { fissionAPI(t, open(t, "api")) })
	t.Run("uploads are streamed", func(t *testing.T) { tenUploads(t, open(t, "uploads")) })

	t.Run("replicas share the work", func(t *testing.T) {
		names, archives := newObjects(), open(t, "replicas")
		kept, freed := put(t, archives, "kept"), put(t, archives, "freed")
		names.name(kept, true)
		first, second := newStore(archives, names, week), newStore(open(t, "replicas"), names, week)
		testenv.Must(t, holds(t.Context(), second, kept, freed))
		testenv.Must(t, first.Release(t.Context(), []fissionv1.Blob{kept, freed})) // and it dies before its sweep
		defer lifecycle.Start(t.Context(), second.Run)()
		testenv.Eventually(t, func() error { return holds(t.Context(), archives, kept) })

		put(t, archives, "unnamed")
		third, fourth := newStore(open(t, "replicas"), names, time.Second), newStore(archives, names, time.Second)
		defer lifecycle.Start(t.Context(), third.Run, fourth.Run)()
		bucket, err := blob.OpenBucket(t.Context(), s3.URL)
		testenv.Must(t, err)
		defer bucket.Close()
		testenv.Eventually(t, func() error {
			left, _, err := bucket.ListPage(t.Context(), blob.FirstPageToken, 100, &blob.ListOptions{Prefix: "replicas/v1/"})
			if len(left) != 2 {
				err = errors.Join(err, errors.New("the bucket has more than one archive and its sum"))
			}
			return errors.Join(err, holds(t.Context(), archives, kept))
		})
	})

	t.Run("the format has a version", func(t *testing.T) {
		open(t, "version")
		bucket, err := blob.OpenBucket(t.Context(), s3.URL)
		testenv.Must(t, err)
		defer bucket.Close()
		if stamp, err := bucket.ReadAll(t.Context(), "version/VERSION"); string(stamp) != "1\n" {
			t.Errorf("the stamp is %q, %v", stamp, err)
		}
		testenv.Must(t, bucket.WriteAll(t.Context(), "version/VERSION", []byte("2\n"), nil))
		_ = refusal(t, in("version"), `format version "2"`)
	})

	t.Run("wrong settings", func(t *testing.T) {
		_ = refusal(t, strings.Replace(s3.URL, "tenon", "other", 1), "the bucket other does not exist")
		_ = refusal(t, s3.URL+"&regoin=x", "regoin")
		_ = refusal(t, "file:///tmp", "must be like s3://")
		err := refusal(t, strings.Replace(s3.URL, "tenon", "key:hush@tenon", 1), "AWS_ACCESS_KEY_ID")
		if err != nil && strings.Contains(err.Error(), "hush") {
			t.Errorf("the key is in %v", err)
		}
		setenv(t, testenv.S3Environ("wrong"))
		_ = refusal(t, s3.URL, "the bucket tenon refuses", "AWS_SECRET_ACCESS_KEY")
	})

	t.Run("the bucket goes away", func(t *testing.T) {
		archives := open(t, "away")
		stored := put(t, archives, "a")
		client, _, _ := serve(t, newStore(archives, newObjects(), week).ForRoles())
		s3.Stop()
		var calls sync.WaitGroup // side by side, since each takes seconds to give up
		for name, call := range map[string]func(context.Context) error{
			"start":   func(context.Context) error { return refusal(t, s3.URL, "--archive-bucket") },
			"Put":     func(ctx context.Context) error { _, _, err := client.Put(ctx, strings.NewReader("a")); return err },
			"Open":    func(ctx context.Context) error { _, err := client.Open(ctx, idOf(stored)); return err },
			"Release": func(ctx context.Context) error { return client.Release(ctx, []fissionv1.Blob{stored}) },
		} {
			calls.Go(func() {
				const want = "storage is unavailable: the bucket tenon cannot be reached"
				if err := call(t.Context()); !errors.Is(err, blobs.ErrUnavailable) || !strings.HasPrefix(err.Error(), want) {
					t.Errorf("%s gave %v", name, err)
				}
			})
		}
		calls.Wait()
	})
}
