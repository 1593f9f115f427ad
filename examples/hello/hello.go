// Package hello is a function in Go.
package hello

import (
	"fmt"
	"net/http"
)

// Handler answers each call.
func Handler(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintf(w, "Hello from the tenant %s!\n", r.Header.Get("X-Fission-Function-Namespace"))
}
