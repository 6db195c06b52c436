//go:build e2e

// Package scale measures the inferscale binary from outside, on a real API server, against the targets
// in docs/design/performance.md. Run it with scripts/bench.sh.
package scale

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// repository is the checkout's root, seen from where scripts/e2e.sh runs the benchmark.
const repository = "../.."

// goMemoryShare is the part of its container's memory limit that inferscale serve gives to Go.
const goMemoryShare = 0.8

const allCases = "scrape,lists,hanging-pods,hanging-targets,slow-queries,sleeping,mixed,fleet,starved,restart"

var (
	caseList      = flag.String("cases", allCases, "the cases to run")
	workloadCount = flag.Int("workloads", 5000, "the number of workloads in fleet, restart and lists; sleeping and mixed follow")
	duration      = flag.Duration("duration", 0, "how long each load is measured (default: the case's own time)")
	binary        = flag.String("binary", "", "the inferscale to measure (default: one built from this checkout)")
	baseline      = flag.String("baseline", "", "a checkout to compare with, whose bin/inferscale is built")
	chartValues   = flag.String("values", "", "chart values, as YAML, to use in place of the defaults")
)

var (
	cluster *rig.Cluster
	results report
)

func TestMain(m *testing.M) {
	kedaFolder := flag.String("keda", "", "the folder of KEDA's CRDs")
	work := flag.String("work", "", "the folder for the control plane's files and all logs")
	constant := flag.String("constant", "", "serve constant answers on this address; the benchmark starts this itself")
	flag.Parse()
	if *constant != "" {
		log.Fatal(serveConstant(*constant))
	}
	for name := range strings.SplitSeq(*caseList, ",") {
		if !slices.Contains(strings.Split(allCases, ","), name) {
			log.Fatalf("-cases: there is no case %q: choose from %s", name, allCases)
		}
	}
	if *workloadCount < 10 || *duration < 0 {
		log.Fatal("-workloads must be at least 10, and -duration must not be negative")
	}

	var err error
	cluster, err = rig.StartAPIOnly(*work, *kedaFolder)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Stop()
	m.Run()
	results.print(os.Stdout)
}

func BenchmarkScale(b *testing.B) {
	run := func(name string, benchmark func(*testing.B)) {
		if chosen(name) {
			b.Run(name, benchmark)
		}
	}
	run("scrape", benchmarkScrape)
	run("lists", benchmarkLists)
	run("hanging-pods", benchmarkHangingPods)
	run("hanging-targets", benchmarkHangingTargets)
	run("slow-queries", benchmarkSlowQueries)
	// These come last, because their objects stay in the API server.
	run("sleeping", benchmarkSleeping)
	run("mixed", benchmarkMixed)
	if chosen("fleet") || chosen("starved") || chosen("restart") {
		b.Run("fleet", benchmarkFleet)
	}
	// A case that failed would print the end of inferscale's log, which says nothing about a miss.
	if results.failed > 0 {
		b.Errorf("checks failed: %d", results.failed)
	}
}

func chosen(name string) bool { return slices.Contains(strings.Split(*caseList, ","), name) }

// startScaler installs the chart and runs the binary as its Deployment would, with its rights.
func startScaler(b *testing.B, values string) *rig.Scaler {
	release := cluster.Namespace(b).Install(values + "\n" + *chartValues)
	if filepath.IsAbs(*binary) {
		release.Binary = *binary
	} else if *binary != "" {
		release.Binary = filepath.Join(repository, *binary)
	}
	return start(release)
}

// startBaseline is startScaler for the release that this one is compared with.
func startBaseline(b *testing.B, values string) *rig.Scaler {
	release := cluster.Namespace(b).InstallFrom(*baseline, values)
	release.Binary = filepath.Join(*baseline, "bin/inferscale")
	return start(release)
}

func start(release *rig.Release) *rig.Scaler {
	// There is no container here, so the binary is told the limit that it would work out in one.
	limitMiB := release.MemoryLimit() / mebibyte
	goLimit := fmt.Sprintf("GOMEMLIMIT=%.0fMiB", goMemoryShare*float64(limitMiB))
	release.Env = []string{goLimit}
	results.settings = fmt.Sprintf("%s, for the chart's memory limit of %d MiB", goLimit, limitMiB)
	return release.Start(cluster.APIServer)
}

func progress(format string, args ...any) {
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
