//go:build linux && cgo

package main

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/signal"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/scalers/dcgm"
)

const (
	oneGPU     = "gpu 0 GPU-a 4 300 700\n"
	oneGPUsUse = `DCGM_FI_DEV_FB_USED{GPU_I_ID="",Hostname="node-a",UUID="GPU-a",container="",device="nvidia4",gpu="0",modelName="Stand-in GPU",namespace="",pod=""} 300`
)

func TestAgent(t *testing.T) {
	libraries := buildLibraries(t)
	for name, test := range map[string]func(*testing.T, string){
		"host engines":       testHostEngines,
		"blank values":       testBlankValues,
		"reconnection":       testReconnection,
		"the source's input": testWithTheSource,
	} {
		t.Run(name, func(t *testing.T) { test(t, libraries) })
	}
}

func testHostEngines(t *testing.T, libraries string) {
	const watch = "watch every 100000\nunwatch\ndestroy fields\ndestroy group\n"
	socket := filepath.Join(libraries, "engine.sock")
	for engine, want := range map[string]string{
		"":                 "embed\n" + watch + "stop\nshutdown\n",
		"engine.test:1":    "connect engine.test:1 unix=0\n" + watch + "disconnect\nshutdown\n",
		"unix://" + socket: "connect " + socket + " unix=1\n" + watch + "disconnect\nshutdown\n",
	} {
		n := startNode(t, libraries, oneGPU, "--host-engine="+engine)
		n.await(oneGPUsUse)
		if got := n.stop(); got != want {
			t.Errorf("--host-engine=%s made the calls\n%s", engine, got)
		}
	}
}

func testBlankValues(t *testing.T, libraries string) {
	n := startNode(t, libraries, oneGPU+`gpu 1 GPU-blank 1 0x7ffffffffffffff0 0x7ffffffffffffff2
		gpu 2 GPU-blank32 2 0x7ffffff0 0x7ffffff3
		gpu 3 GPU-nodata 3 -14 0x7ffffffffffffff1
		gpu 4 <<<NULL>>> 0 1 1`)
	page := n.await(oneGPUsUse)
	if memory, devices := strings.Count(page, "\nDCGM_FI_DEV_FB_"), strings.Count(page, "\ninferscale_gpu_device_info"); memory != 2 || devices != 4 {
		t.Errorf("%d memory series and %d devices in:\n%s", memory, devices, page)
	}
	n.describe("gpu 0 GPU-stale 0 300 700\nlag 60")
	if page := n.await("GPU-stale"); strings.Contains(page, "DCGM_FI_DEV_FB_") {
		t.Errorf("stale values in:\n%s", page)
	}
}

func testReconnection(t *testing.T, libraries string) {
	n := startNode(t, libraries, "engine 0", "--host-engine", "engine.test:1")
	n.await("error connecting")
	n.describe("")
	n.await("DCGM sees no GPU")
	n.describe(oneGPU)
	n.await(oneGPUsUse)
	n.describe(oneGPU + "engine 0")
	n.await("the connection is not valid")
	n.describe(oneGPU + "engine 2")
	n.await(oneGPUsUse)
	// A restart between two readings, and then a new MIG instance.
	n.describe("gpu 0 GPU-a 4 999 1\nengine 3")
	n.await("} 999")
	n.describe("gpu 0 GPU-a 4 999 1\nmig 0 0 9 MIG-x 777 1\nengine 3")
	n.await("} 777")
	n.stop()
}

func testWithTheSource(t *testing.T, libraries string) {
	n := startNode(t, libraries, oneGPU+`gpu 1 GPU-shared 0 800 200
		gpu 2 GPU-sliced 2 0x7ffffffffffffff2 0x7ffffffffffffff2
		mig 0 2 7 MIG-x 10 90
		mig 1 2 8 MIG-y 60 40
		mig 2 2 9 MIG-blank -14 100`)
	n.await(oneGPUsUse)
	stopKubelet := n.startKubelet(map[string][]string{
		"whole": {"GPU-a"}, "shared-0": {"GPU-shared::0", "GPU-shared::1"}, "shared-1": {"nvidia0/vgpu2"},
		"slice": {"MIG-x"}, "gke-slice": {"nvidia2/gi8"}, "blank-slice": {"MIG-blank"}, "lost-slice": {"MIG-gone"},
	})
	n.await(`pod="whole"`)

	d := sourcetest.Open(t, catalog.Schema(), dcgm.Kind().New(sourcetest.Env(t)),
		"queueSource", "pods", "podServer", "vllm", "queueTarget", "1", "gpuMemorySource", "dcgm", "dcgmAddresses", n.address)
	expect := func(pod string, used float64, cause string) {
		t.Helper()
		d.Request.Fleet = sourcetest.Ready(pod)
		d.Until(time.Second, func(s source.Sample) bool {
			return (s.Memory.State == signal.Known) == (cause == "") && math.Abs(s.Memory.Used-used) < 1e-9 && strings.Contains(s.Memory.Cause, cause)
		})
	}
	for pod, used := range map[string]float64{"whole": 0.3, "shared-0": 0.8, "shared-1": 0.8, "slice": 0.1, "gke-slice": 0.6} {
		expect(pod, used, "")
	}
	expect("blank-slice", 0, "no memory series")
	expect("lost-slice", 0, "covers 0 of 1 pods")

	stopKubelet()
	n.startKubelet(map[string][]string{"successor": {"GPU-a"}})
	expect("successor", 0.3, "")
	n.describe("engine 0")
	expect("successor", 0, "503")
	if n.stop(); strings.Count(n.output.String(), "NVML cannot find") != 1 {
		t.Error("the lost MIG device is not logged exactly once")
	}
}

func TestExitsWithoutTheLibrary(t *testing.T) {
	// An unloadable file comes first on the path, so a machine's own DCGM is never started.
	libraries := t.TempDir()
	if err := os.WriteFile(filepath.Join(libraries, "libdcgm.so.4"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	n := startNode(t, libraries, "", "--host-engine", filepath.Join(libraries, "engine.sock"))
	_ = n.command.Wait()
	if code := n.command.ProcessState.ExitCode(); code != 1 || !strings.Contains(n.output.String(), "libdcgm.so.4 is not installed: run the agent") {
		t.Errorf("exit status %d", code)
	}
}

func TestMainBinaryDoesNotLinkDCGM(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../inferscale").Output()
	if err != nil || strings.Contains(string(packages), "go-dcgm") {
		t.Errorf("%v: inferscale depends on\n%s", err, packages)
	}
}
