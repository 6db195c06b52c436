package simulate

import (
	"testing"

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
	for _, policy := range Policies() {
		b.Run(string(policy), func(b *testing.B) {
			for b.Loop() {
				if _, err := r.Run(b.Context(), policy); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
