package supervisor

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	// scratchDir is the one place that a program can write to. It is a tmpfs, so its files are memory.
	scratchDir = "/tmp"
	// inodeSize is about what the kernel spends on each file of a tmpfs.
	inodeSize = 1024
)

// scratchUsage returns the memory that the files in /tmp hold, also those that are deleted but still open.
func scratchUsage() int64 {
	var fs unix.Statfs_t
	if unix.Statfs(scratchDir, &fs) != nil {
		return 0
	}
	files := int64(fs.Files-fs.Ffree) - 1 // less the directory itself
	return int64(fs.Blocks-fs.Bfree)*fs.Bsize + files*inodeSize
}

// mappedScratch returns a process's share of the pages that it has mapped from /tmp, which scratchUsage counts too.
func mappedScratch(dir string) int64 {
	var info unix.Stat_t
	if unix.Stat(scratchDir, &info) != nil {
		return 0
	}
	device := fmt.Sprintf("%02x:%02x", unix.Major(info.Dev), unix.Minor(info.Dev))
	smaps, err := os.Open(dir + "/smaps")
	if err != nil {
		return 0
	}
	defer smaps.Close()

	// Each mapping has a line "range modes offset device inode path", and then lines "Name: size kB".
	var sum, share int64
	var inScratch bool
	for lines := bufio.NewScanner(smaps); lines.Scan(); {
		fields := bytes.Fields(lines.Bytes())
		switch {
		case len(fields) >= 5 && !bytes.HasSuffix(fields[0], []byte(":")):
			inScratch = string(fields[3]) == device
		case !inScratch || len(fields) != 3:
		case string(fields[0]) == "Pss:":
			share = kilobytes(fields[1])
		case string(fields[0]) == "Anonymous:": // private copies of the file's pages
			sum += max(share-kilobytes(fields[1]), 0)
		}
	}
	return sum
}

func kilobytes(number []byte) int64 {
	kB, _ := strconv.ParseInt(string(number), 10, 64)
	return kB << 10
}
