package trigger

import (
	"errors"
	"strings"
)

// Secret is text that prints masked. Convert it to a string only where it is sent to its owner. fmt
// cannot mask a Secret in an unexported field.
type Secret string

const mask = "(hidden)"

func (Secret) String() string { return mask }

// GoString masks the %#v verb.
func (Secret) GoString() string { return mask }

// MarshalText masks JSON, YAML and log encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(mask), nil }

// MaskQuery is a Key.Mask for a path or URL, whose query may hold an API key.
func MaskQuery(text string) string {
	path, _, hasQuery := strings.Cut(text, "?")
	if hasQuery {
		return path + "?" + mask
	}
	return text
}

// ParseBearerToken also takes the token as it stands in a header.
func ParseBearerToken(text string) (Secret, error) {
	token := strings.TrimPrefix(text, "Bearer ")
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("not a bearer token: give the token alone, with no space or line break in it")
	}
	return Secret(token), nil
}
