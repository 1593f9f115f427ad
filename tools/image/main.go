// Command image packs Tenon's binaries into a container image, with no daemon
// and no base image, and writes it to a file or pushes it. `make image` runs it.
//
// The same binaries give the same digest on any machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	flags := flag.NewFlagSet("image", flag.ExitOnError)
	imageName := flags.String("name", "", "the image's name, as registry/repository:tag")
	binaries := flags.String("binaries", "", "the directory that holds linux/<arch>/tenon and linux/<arch>/tenon-agent")
	platforms := flags.String("platforms", "linux/amd64", "a comma list; more than one gives an index")
	output := flags.String("output", "", "write the image to this file")
	push := flags.Bool("push", false, "push the image, with the credentials of docker login")
	_ = flags.Parse(args) // exits on an error

	if *push == (*output != "") {
		return errors.New("give one of -output and -push")
	}
	tag, err := name.NewTag(*imageName, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("the name %q is not of the form registry/repository:tag: %w", *imageName, err)
	}
	image, err := assemble(*binaries, strings.Split(*platforms, ","))
	if err != nil {
		return err
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	done := "pushed"
	if *push {
		err = pushImage(ctx, tag, image)
	} else {
		done = "wrote " + *output + ":"
		err = writeArchive(*output, tag, image)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s %s@%s\n", done, tag, digest)
	return err
}
