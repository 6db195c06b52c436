package modelserver

import (
	"slices"
	"time"
)

const (
	// longestHandOff is over three times the 0.28 ms reported for Triton's vLLM backend.
	longestHandOff = time.Millisecond
	// idleUtilization is well below what one request to a language model takes of a GPU.
	idleUtilization = 0.2
)

// handsOff goes by the engine's own metrics, which are optional. Without them, it takes requests that
// end almost at once for hand-offs, unless idle GPUs show that the model really is that quick.
func (v pageView) handsOff(reading *Reading) bool {
	signs := v.preset.HandOff
	if len(signs.Marker) == 0 || reading.CountsRunning {
		return false
	}
	if marker, _ := v.totals(signs.Marker); len(marker) > 0 {
		return true
	}
	ran := (reading.Spent.Sum() - reading.Queued.Sum()) * v.preset.TimeUnit.Seconds()
	if ran <= 0 || ran >= reading.Completed.Sum()*longestHandOff.Seconds() {
		return false
	}
	measure, _ := v.find(signs.Utilization, false)
	gpus := v.gauges(measure.Terms, measure)
	return len(gpus) == 0 || slices.Max(gpus) > idleUtilization
}
