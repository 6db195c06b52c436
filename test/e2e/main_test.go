//go:build e2e

// Package e2e tests the inferscale binary under real KEDA on a real control plane. Run it with
// scripts/e2e.sh.
//
// A test never expects anything to happen quickly. It waits for conditions. To show that something does not
// happen it counts KEDA's polls, and goes by the clock only where there are none.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// cluster is set once, before any test runs.
var cluster *rig.Cluster

func TestMain(m *testing.M) {
	keda := flag.String("keda", "", "the folder of KEDA's programs and CRDs")
	work := flag.String("work", "", "the folder for the control plane's files and all logs")
	hpaPeriod := flag.Duration("hpa-period", rig.HPAPeriod, "how often the HPA acts; the tests need the default")
	flag.Parse()
	var err error
	if cluster, err = rig.Start(*work, *keda, *hpaPeriod); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer cluster.Stop()
	m.Run()
}
