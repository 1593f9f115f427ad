package runtimes

import "testing"

func TestForStockImage(t *testing.T) {
	for image, want := range map[string]Language{
		"python": Python, "python:3.12-slim": Python, "docker.io/node:22@sha256:ab": NodeJS, "library/golang:1.26": Go,
		"docker.io/library/python:3": Python, "mirror.example:5000/docker/library/node@sha256:ab": NodeJS,
		"php:8.4-cli": PHP, "docker.io/library/ruby:3.4-slim": Ruby, "jruby": "",
		"acme/python": "", "docker.io/acme/node:22": "", "mylibrary/python": "", "python-env": "", "ipython": "", "go": "",
		"node:5000/app": "", "library/python/app": "", "ghcr.io/fission/python-env": "", "": "",
	} {
		if got := ForStockImage(image); got != want {
			t.Errorf("ForStockImage(%q) = %q, want %q", image, got, want)
		}
	}
}
