package sourcetest

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/internal/trigger"
)

// KeyCase changes a valid trigger, and gives the one mistake that follows, if any.
type KeyCase struct {
	Changes  map[string]string
	Key, Fix string
}

// CheckKeys parses each case. No error may show the value s3cret.
func CheckKeys(t *testing.T, schema trigger.Schema, valid map[string]string, cases []KeyCase) {
	t.Helper()
	for _, test := range cases {
		metadata := maps.Clone(valid)
		maps.Copy(metadata, test.Changes)
		_, err := schema.Parse(metadata)
		mistakes, _ := errors.AsType[trigger.Mistakes](err)
		switch {
		case strings.Contains(fmt.Sprint(err), "s3cret"):
			t.Errorf("%v: a secret shows in %v", test.Changes, err)
		case test.Key == "" && err == nil:
		case len(mistakes) != 1 || mistakes[0].Key != test.Key || !strings.Contains(mistakes[0].Text, test.Fix):
			t.Errorf("%v: got %v, want %q for %q", test.Changes, err, test.Fix, test.Key)
		}
	}
}
