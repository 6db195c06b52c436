package simulate

import (
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/testkit"
)

// BenchmarkTwentyThreeDays replays the longest public trace.
func BenchmarkTwentyThreeDays(b *testing.B) {
	found, err := trace.ReadFile(testkit.Data(b, "traces", "public", "genai.csv.gz"), trace.Options{})
	if err != nil {
		b.Fatal(err)
	}
	r := Replay{Requests: found.Requests, Settings: Defaults()}
	if err := r.Settings.Configure(nil); err != nil {
		b.Fatal(err)
	}
	benchmarkPolicies(b, r)
}

// BenchmarkAMillionRequests replays eight hours of chat on model servers.
func BenchmarkAMillionRequests(b *testing.B) {
	const length, perSecond = 8 * time.Hour, 1e6 / (8 * 3600.0)
	r := Replay{Requests: SyntheticChat(1, length, perSecond, steady(perSecond), 1000, 200), Settings: Defaults()}
	servers(b, "mistral24b-h100", 12)(&r.Settings)
	if err := r.Settings.Configure(nil); err != nil {
		b.Fatal(err)
	}
	benchmarkPolicies(b, r)
}

// BenchmarkAnEmptyYear replays two requests a year apart.
func BenchmarkAnEmptyYear(b *testing.B) {
	r := Replay{Requests: twoRowsAYearApart(), Settings: Defaults()}
	if err := r.Settings.Configure(nil); err != nil {
		b.Fatal(err)
	}
	benchmarkPolicies(b, r)
}

func benchmarkPolicies(b *testing.B, r Replay) {
	for _, policy := range r.Settings.Policies() {
		b.Run(string(policy), func(b *testing.B) {
			for b.Loop() {
				if _, err := r.Run(b.Context(), policy); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
