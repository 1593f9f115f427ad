package billing

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The form and the size in bytes that the Standard Webhooks scheme requires of a secret.
const (
	secretPrefix         = "whsec_"
	minSecret, maxSecret = 24, 64
	makeSecret           = "make one with: echo whsec_$(openssl rand -base64 32)"
)

// secret is a signing key for one URL. If url is blank, the key is for every URL that has no key of its own.
type secret struct {
	url string
	key []byte
}

// checkSecrets refuses a URL with no secret, and a secret for a URL that is not set, which would be a typing error.
func (s Settings) checkSecrets() error {
	all, where, err := s.secrets()
	if err != nil {
		return err
	}
	for i, one := range all {
		if one.url != "" && !slices.Contains(s.URLs, one.url) {
			return fmt.Errorf("secret number %d in %s is for a URL that is no --hook-url; "+
				"write it the same way, or take it out", i+1, where)
		}
	}
	for _, url := range s.URLs {
		if _, err := s.secretsFor(url); err != nil {
			return err
		}
	}
	return nil
}

// secretsFor returns the keys that sign a URL's events.
func (s Settings) secretsFor(url string) ([][]byte, error) {
	all, where, err := s.secrets()
	if err != nil {
		return nil, err
	}
	byURL := map[string][][]byte{}
	for _, one := range all {
		byURL[one.url] = append(byURL[one.url], one.key)
	}
	for _, keys := range [][][]byte{byURL[url], byURL[""]} {
		if len(keys) > 0 {
			return keys, nil
		}
	}
	return nil, fmt.Errorf("%s holds no secret for --hook-url number %d; %s",
		where, slices.Index(s.URLs, url)+1, makeSecret)
}

// secrets parses the secrets. It reads the file on every call, so that secrets can be rotated
// without a restart. where names the file or variable, for use in errors.
func (s Settings) secrets() (all []secret, where string, err error) {
	text := s.Secret
	where = "$" + SecretVariable
	if s.SecretFile != "" {
		data, err := os.ReadFile(s.SecretFile)
		if err != nil {
			return nil, where, fmt.Errorf("--hook-secret-file: %w", err)
		}
		text = string(data)
		where = s.SecretFile
	} else if text == "" {
		return nil, where, errors.New("--hook-url needs a secret in $" + SecretVariable + " or --hook-secret-file; " +
			makeSecret)
	}
	for i, word := range strings.Fields(strings.TrimPrefix(text, "\uFEFF")) {
		var url string
		if at := strings.LastIndex(word, "="+secretPrefix); at >= 0 {
			url = word[:at]
			word = word[at+1:]
		}
		encoded, ok := strings.CutPrefix(word, secretPrefix)
		key, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil || len(key) < minSecret || len(key) > maxSecret {
			return nil, where, fmt.Errorf("secret number %d in %s is not %s and %d to %d bytes in base64; %s",
				i+1, where, secretPrefix, minSecret, maxSecret, makeSecret)
		}
		all = append(all, secret{url, key})
	}
	return all, where, nil
}

// sign sets the Standard Webhooks headers for one attempt, with one signature for each key.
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
