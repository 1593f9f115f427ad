package worker

import (
	"crypto/hmac"
	"crypto/sha256"
)

// SharedSeed returns the seed of the key that all workers show the controller, given the installation's key.
func SharedSeed(key []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("worker key\x00"))
	return mac.Sum(nil)
}
