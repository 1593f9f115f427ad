package testenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// S3 is a SeaweedFS on the loopback address, with one bucket.
type S3 struct {
	// URL is for --archive-bucket.
	URL string
	// Environ has the bucket's keys, and keeps the AWS SDK from looking for others.
	Environ []string
	// Stop ends the server before the test ends.
	Stop func()
}

// StartS3 starts SeaweedFS, and returns once the bucket can be written to.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	weed := Program(t, "weed")
	dir := t.TempDir()
	secret := rand.Text()
	keys := fmt.Appendf(nil, `{"identities":[{"name":"tenon","credentials":[{"accessKey":"tenon","secretKey":%q}],`+
		`"actions":["Read","Write","List"]}]}`, secret)
	Must(t, os.WriteFile(filepath.Join(dir, "keys.json"), keys, 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.electionTimeout=200ms", "-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.ip.bind=127.0.0.1",
		"-s3.localSocket=s3.sock", "-s3.config=keys.json", "-s3.port.iceberg=0",
	}
	parts := []string{"s3", "filer", "master", "volume"}
	ports := freePorts(t, 8)
	for i, part := range parts {
		args = append(args, fmt.Sprintf("-%s.port=%d", part, ports[i]),
			fmt.Sprintf("-%s.port.grpc=%d", part, ports[4+i]))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	Must(t, err)
	defer log.Close()
	cmd := exec.Command(weed, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"HOME=" + dir, "TMPDIR=" + dir}
	Must(t, cmd.Start())
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		for i, part := range parts {
			// No flag puts these sockets elsewhere.
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, ports[4+i]))
		}
	})
	t.Cleanup(stop)

	endpoint := fmt.Sprintf("http://127.0.0.1:%d", ports[0])
	Eventually(t, func() error {
		// The filer makes the bucket for a file that is put in it. A new master
		// lets one write through, and holds up the next for some 15 s.
		probe := fmt.Sprintf("http://127.0.0.1:%d/buckets/tenon/probe", ports[1])
		err := succeeds(http.MethodPut, probe)
		if err == nil {
			err = errors.Join(succeeds(http.MethodPut, probe), succeeds(http.MethodGet, endpoint+"/healthz"))
		}
		if err != nil {
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%w; SeaweedFS printed:\n%s", err, output[max(0, len(output)-4000):])
		}
		return nil
	})
	return &S3{
		URL:     "s3://tenon?region=us-east-1&use_path_style=true&endpoint=" + endpoint,
		Environ: S3Environ(secret),
		Stop:    stop,
	}
}

// S3Environ returns the variables for a bucket that has the given secret key.
func S3Environ(secret string) []string {
	return []string{
		"AWS_ACCESS_KEY_ID=tenon", "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func freePorts(t testing.TB, n int) (ports []int) {
	t.Helper()
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

func succeeds(method, url string) error {
	request, err := http.NewRequest(method, url, strings.NewReader("probe"))
	if err != nil {
		return err
	}
	request.Close = true
	response, err := (&http.Client{Timeout: 3 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	return nil
}
