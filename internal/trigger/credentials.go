package trigger

import (
	"crypto/x509"
	"errors"
	"strings"
)

func parseCA(text string) (string, error) {
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
		return "", errors.New("holds no certificate: give the PEM text itself, from -----BEGIN CERTIFICATE-----, not a file name")
	}
	return text, nil
}

// parseBearerToken also takes the token as it stands in a header.
func parseBearerToken(text string) (Secret, error) {
	token := strings.TrimPrefix(text, "Bearer ")
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("not a bearer token: give the token alone, with no space or line break in it")
	}
	return Secret(token), nil
}
