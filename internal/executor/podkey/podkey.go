// Package podkey derives the secrets of pods from the installation's key, so that none need be stored. It also signs
// the records that a leader leaves in pods for the next leader.
package podkey

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
)

// Key is the installation's key.
type Key []byte

// Derive returns 32 bytes that differ for each purpose and subject. Running pods rely on them not changing.
func (k Key) Derive(purpose, subject string) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte("pod " + purpose + "\x00" + subject))
	return mac.Sum(nil)
}

// Sign encodes a record that only holder can present. The record must be plain data, and holder must have no space.
func (k Key) Sign(holder string, record any) string {
	data, _ := json.Marshal(record)
	return k.signature(holder, string(data)) + " " + string(data)
}

// Verify decodes signed into record, and reports whether it was signed for holder.
func (k Key) Verify(holder, signed string, record any) bool {
	signature, data, _ := strings.Cut(signed, " ")
	genuine := hmac.Equal([]byte(signature), []byte(k.signature(holder, data)))
	return genuine && json.Unmarshal([]byte(data), record) == nil
}

func (k Key) signature(holder, data string) string {
	return hex.EncodeToString(k.Derive("record", holder+" "+data))
}
