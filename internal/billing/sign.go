package billing

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// What the Standard Webhooks scheme asks of a secret.
const (
	secretPrefix         = "whsec_"
	minSecret, maxSecret = 24, 64
	makeSecret           = "make one with: echo whsec_$(openssl rand -base64 32)"
)

// secrets reads the file anew, so that they can be changed without a restart.
func (s Settings) secrets() ([][]byte, error) {
	text, where := s.Secret, "$"+SecretVariable
	if s.SecretFile != "" {
		data, err := os.ReadFile(s.SecretFile)
		if err != nil {
			return nil, fmt.Errorf("--hook-secret-file: %w", err)
		}
		text, where = string(data), s.SecretFile
	} else if text == "" {
		return nil, errors.New("--hook-url needs a secret in $" + SecretVariable + " or --hook-secret-file; " + makeSecret)
	}
	var keys [][]byte
	for i, word := range strings.Fields(strings.TrimPrefix(text, "\uFEFF")) {
		encoded, ok := strings.CutPrefix(word, secretPrefix)
		key, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil || len(key) < minSecret || len(key) > maxSecret {
			return nil, fmt.Errorf("secret number %d in %s is not %s and %d to %d bytes in base64; %s", i+1, where, secretPrefix, minSecret, maxSecret, makeSecret)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no secret; %s", where, makeSecret)
	}
	return keys, nil
}

// sign sets the scheme's headers for one attempt, with a signature by each key.
func sign(header http.Header, keys [][]byte, id string, at time.Time, body []byte) {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	var signatures []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", strings.Join(signatures, " "))
}
