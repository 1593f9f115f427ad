package datadir_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheReserveOutlastsAProgramThatTakesAllItCan(t *testing.T) {
	testenv.OnOwnDisk(t, 100, func(disk string) {
		reserve, err := datadir.OpenReserve(disk)
		testenv.Must(t, err)
		var ballast []func()
		for err == nil {
			ballast = append(ballast, testenv.FillDisk(t, disk, 0))
			err = reserve.EnsureFree(disk)
		}
		if !errors.Is(err, datadir.ErrDiskFull) || len(ballast) <= 10 {
			t.Fatalf("the reserve gave room %d times, and then %v", len(ballast)-1, err)
		}
		for _, free := range ballast {
			free()
		}
		defer lifecycle.Start(t.Context(), reserve.Run)()
		testenv.Eventually(t, func() error {
			if datadir.CheckFree(disk, 40<<20) == nil {
				return errors.New("the reserve has not been taken back")
			}
			return nil
		})
	})
}

func TestAGuardedCopyLeavesRoomForSmallerTenants(t *testing.T) {
	testenv.OnOwnDisk(t, 256, func(disk string) {
		file, err := os.Create(filepath.Join(disk, "upload"))
		testenv.Must(t, err)
		_, err = io.Copy(file, datadir.Guard(disk, bytes.NewReader(make([]byte, 200<<20))))
		if !errors.Is(err, datadir.ErrDiskFull) {
			t.Fatalf("the copy ended with %v", err)
		}
		testenv.Must(t, errors.Join(datadir.CheckTenantSpace(disk), datadir.CheckShare(disk, 5<<20, 5<<20)))
	})
}
