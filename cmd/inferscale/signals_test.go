package main

import (
	"strings"
	"testing"
)

func TestOnlyCommandsThatWindDownCatchSignals(t *testing.T) {
	for args, want := range map[string]bool{
		"serve --log-level debug": true, "--log-level debug serve": true, "explain --watch": true, "record ml/worker": true,
		"simulate --trace -": false, "check -": false, "": false,
	} {
		if got := catchesSignals(newRootCommand(), strings.Fields(args)); got != want {
			t.Errorf("%q: got %v", args, got)
		}
	}
}
