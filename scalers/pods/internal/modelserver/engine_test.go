package modelserver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// Most of the scrapes are excerpts, so they also show which missing metric is named.
func TestTokensInPublishedScrapes(t *testing.T) {
	for file, want := range map[string]struct{ server, totals, missing string }{
		"vllm-0.4-idle":     {"vllm", "5 7 0 0", "vllm:inter_token_latency_seconds_count"},
		"vllm-current-idle": {"vllm", "0 0 0 0", "vllm:prompt_tokens_total"},
		"sglang-overloaded": {"sglang", "8128902 7557572 0 0", ""},
		"tgi-after-load":    {"tgi", "0 3423 0 245.917", "tgi_request_input_length_sum"},
		"llamacpp-busy":     {"llamacpp", "9 600 600 4.131", ""},
	} {
		t.Run(file, func(t *testing.T) {
			reader := modelserver.NewReader(modelserver.Find(want.server), "", modelserver.Latency{}, &modelserver.EngineRequest{})
			page, err := reader.Parser().Parse([]byte(published(t, file)))
			if err != nil {
				t.Fatal(err)
			}
			e := reader.Read(page).Engine
			totals := fmt.Sprintf("%.0f %.0f %.0f %.6g", e.Prompt.Sum(), e.Output.Sum(), e.Gaps.Sum(), e.GapSeconds.Sum())
			if totals != want.totals {
				t.Errorf("prompt, output, gaps and their seconds are %s, want %s", totals, want.totals)
			}
			if (e.Fault == nil) != (want.missing == "") || !strings.Contains(fmt.Sprint(e.Fault), want.missing) {
				t.Errorf("the fault is %v, want one for %q", e.Fault, want.missing)
			}
		})
	}
}
