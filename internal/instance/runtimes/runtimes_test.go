package runtimes

import "testing"

func TestForImage(t *testing.T) {
	for image, want := range map[string]Language{
		"fission/python-env": Python, "ghcr.io/fission/python-env-3.12:latest": Python,
		"mirror.example:5000/fission/node-env-22@sha256:ab": NodeJS,
		"ghcr.io/fission/php-env:1.32":                      PHP, "fission/ruby-env": Ruby, "fission/php-builder": "",
		"fission/go-env-1.23": Go, "fission/go-builder": "", "fission/jvm-env": "", "notfission/go-env": "", "python:3.12": "",
	} {
		if got, err := ForImage(image); got != want || (err == nil) != (want != "") {
			t.Errorf("ForImage(%q) = %q, %v; want %q", image, got, err, want)
		}
	}
}

func TestOnlyAHostStandsInForTheFastAPIImage(t *testing.T) {
	const image = "ghcr.io/fission/python-fastapi-env:1.0"
	if got, err := ForHost(image); got != Python || err != nil {
		t.Errorf("ForHost = %q, %v", got, err)
	}
	if got, err := ForImage(image); err == nil {
		t.Errorf("ForImage = %q", got)
	}
	if got, _ := ForHost("fission/ruby-env"); got != Ruby || Variables("fission/python-env") != nil {
		t.Errorf("another image gives %q, and the variables %q", got, Variables("fission/python-env"))
	}
}
