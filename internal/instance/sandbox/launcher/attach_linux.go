package launcher

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// attach mounts code and files in a sandbox. A mount takes the same time however many files the code has.
func attach(a Attach, sandbox int) error {
	trees := map[string]int{}
	for target, dir := range map[string]string{CodeDir: a.Code, CacheDir: a.Cache} {
		if dir == "" {
			continue
		}
		tree, err := copyBelow(a.Root, dir)
		if err != nil {
			return fmt.Errorf("open the directory for %s: %w", target, err)
		}
		defer CloseAll(tree)
		trees[target] = tree
	}
	return onOwnThread(func() error {
		if err := unix.Setns(sandbox, unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("enter the sandbox: %w", err)
		}
		for target, tree := range trees {
			if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
				return fmt.Errorf("mount %s: %w", target, err)
			}
		}
		return mountFiles(a.Files)
	})
}

// copyBelow follows no link, since a tenant may have named a part of dir.
func copyBelow(root, dir string) (int, error) {
	rootFD, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer CloseAll(rootFD)
	pathFD, err := unix.Openat2(rootFD, dir, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return 0, err
	}
	defer CloseAll(pathFD)
	return copyTree(pathFD, "", readOnly)
}

// mountFiles covers each top directory that has files with a file system of its own, since sandboxes share their root.
func mountFiles(files map[string][]byte) error {
	mounted := map[string]bool{}
	for name := range files {
		top, _, _ := strings.Cut(name[1:], "/")
		if mounted[top] {
			continue
		}
		mounted[top] = true
		if err := mountTmpfs("/"+top, "mode=0755"); err != nil {
			return err
		}
	}
	if err := WriteFiles("", files); err != nil {
		return err
	}
	for top := range mounted {
		if err := makeReadOnly("/" + top); err != nil {
			return err
		}
	}
	return nil
}
