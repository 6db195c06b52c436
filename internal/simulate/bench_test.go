package simulate

import (
	"testing"

	"github.com/inferscale/inferscale/internal/simulate/trace"
	"github.com/inferscale/inferscale/internal/testkit"
)

// BenchmarkTwentyThreeDays replays the longest public trace.
func BenchmarkTwentyThreeDays(b *testing.B) {
	r := Replay{Settings: Defaults()}
	var err error
	if r.Requests, err = trace.ReadFile(testkit.Data(b, "traces", "public", "genai.csv.gz"), trace.Options{}); err != nil {
		b.Fatal(err)
	}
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
