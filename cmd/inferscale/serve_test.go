package main

import (
	"math"
	"runtime/debug"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"
)

func TestGoMemoryLimitFollowsTheContainer(t *testing.T) {
	failing := func(err error) memlimit.Provider {
		return func() (uint64, error) { return 0, err }
	}
	for name, c := range map[string]struct {
		variable     string
		container    memlimit.Provider
		before, want int64
	}{
		"a limit":    {"", memlimit.Limit(1000 << 20), math.MaxInt64, 800 << 20},
		"no limit":   {"", failing(memlimit.ErrNoLimit), math.MaxInt64, math.MaxInt64},
		"no cgroups": {"", failing(memlimit.ErrCgroupsNotSupported), math.MaxInt64, math.MaxInt64},
		"GOMEMLIMIT": {"2GiB", memlimit.Limit(1000 << 20), 2 << 30, 2 << 30},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("GOMEMLIMIT", c.variable)
			original := debug.SetMemoryLimit(c.before)
			limitMemory(zap.NewNop(), c.container)
			if got := debug.SetMemoryLimit(original); got != c.want {
				t.Errorf("the limit is %d, want %d", got, c.want)
			}
		})
	}
}
