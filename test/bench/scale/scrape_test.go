//go:build e2e

package scale

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// benchmarkScrape judges two Go benchmarks of scalers/pods, which scripts/bench.sh has compiled.
func benchmarkScrape(b *testing.B) {
	progress("running the benchmarks of scalers/pods")
	command := exec.CommandContext(b.Context(), "../../bin/pods.test",
		"-test.run=^$", "-test.bench=^Benchmark(VLLMScrape|ThousandPods)$")
	command.Dir = filepath.Join(repository, "scalers", "pods")
	printed, err := command.CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, printed)
	}
	output := string(printed)

	s := section("Scrape")
	ours := slices.Max(resultsOf(b, output, "BenchmarkVLLMScrape/inferscale", "ns/op"))
	theirs := slices.Max(resultsOf(b, output, "BenchmarkVLLMScrape/expfmt", "ns/op"))
	used := slices.Max(resultsOf(b, output, "BenchmarkThousandPods", "cores"))
	scrapes := slices.Min(resultsOf(b, output, "BenchmarkThousandPods", "scrapes/s"))
	s.under("CPU for 1,000 pods, in cores", used, 1, cores)
	// Fewer scrapes would cost less. With a tenth of the pods hanging, 900 a second are due.
	s.atLeast("Scrapes a second, in the slowest case", scrapes, 850, count)
	s.atLeast("Reading a page, faster than expfmt", theirs/ours, 5, times)
	for line := range strings.Lines(output) {
		if fields := strings.Fields(line); len(fields) > 2 && strings.HasPrefix(line, "Benchmark") {
			s.figure("`"+fields[0]+"`", "%s", strings.Join(fields[2:], " "))
		}
	}
}

// resultsOf returns the values in one unit of the benchmarks whose names start with prefix.
func resultsOf(b *testing.B, output, prefix, unitName string) []float64 {
	var values []float64
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if at := slices.Index(fields, unitName); at > 0 && strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(fields[at-1], 64)
			rig.Must(b, err)
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		b.Fatalf("%s reported no %s in\n%s", prefix, unitName, output)
	}
	return values
}
