//go:build linux && cgo

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

// TestMain lets the test binary stand in for the agent, which needs a process of its own: the loader
// reads LD_LIBRARY_PATH only at start.
func TestMain(m *testing.M) {
	if os.Getenv("STAND_IN") != "" {
		main()
		return
	}
	m.Run()
}

// buildLibraries returns a folder with the stand-in under the names of DCGM and NVML.
func buildLibraries(t *testing.T) string {
	module, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-dcgm/pkg/dcgm").Output()
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	output, err := exec.CommandContext(t.Context(), testkit.Program(t, "gcc"), "-shared", "-fPIC", "-Wall",
		"-I", strings.TrimSpace(string(module)), "-o", filepath.Join(folder, "libdcgm.so.4"), "testdata/libdcgm.c").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if err := os.Symlink("libdcgm.so.4", filepath.Join(folder, "libnvidia-ml.so.1")); err != nil {
		t.Fatal(err)
	}
	return folder
}

// node is an agent's process, with the files that stand for its machine.
type node struct {
	t               *testing.T
	folder, address string
	command         *exec.Cmd
	output          bytes.Buffer
}

// startNode gives the agent a kubelet socket of the test's own, so it never reaches the machine's.
func startNode(t *testing.T, libraries, devices string, flags ...string) *node {
	// t.TempDir's paths can be too long for a socket.
	folder, err := os.MkdirTemp("", "agent") //nolint:usetesting // See above.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	n := &node{t: t, folder: folder, address: testkit.FreeAddress(t)}
	n.describe(devices)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	n.command = exec.CommandContext(t.Context(), self,
		append([]string{"--http-address", n.address, "--kubelet-socket", filepath.Join(folder, "kubelet.sock")}, flags...)...)
	n.command.Env = []string{
		"STAND_IN=" + folder, "LD_LIBRARY_PATH=" + libraries, "INFERSCALE_SAMPLE_INTERVAL=100ms", "INFERSCALE_NODE_NAME=node-a",
	}
	n.command.Stdout, n.command.Stderr = &n.output, &n.output
	if err := n.command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = n.command.Wait(); t.Failed() {
			t.Logf("the agent wrote:\n%s", &n.output)
		}
	})
	return n
}

// describe replaces the stand-in's devices. Its source gives the format.
func (n *node) describe(devices string) {
	draft := filepath.Join(n.folder, "draft")
	if err := os.WriteFile(draft, []byte(devices), 0o600); err != nil {
		n.t.Fatal(err)
	}
	if err := os.Rename(draft, filepath.Join(n.folder, "node")); err != nil {
		n.t.Fatal(err)
	}
}

// stop ends the agent as Kubernetes would, and returns the calls that the stand-in noted.
func (n *node) stop() string {
	_ = n.command.Process.Signal(syscall.SIGTERM)
	if err := n.command.Wait(); err != nil {
		n.t.Fatal(err)
	}
	calls, err := os.ReadFile(filepath.Join(n.folder, "calls"))
	if err != nil {
		n.t.Fatal(err)
	}
	return string(calls)
}

// await returns /metrics once it holds the text.
func (n *node) await(text string) string {
	n.t.Helper()
	var body []byte
	testkit.Eventually(n.t, func() error {
		request, _ := http.NewRequestWithContext(n.t.Context(), http.MethodGet, "http://"+n.address+"/metrics", nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, _ = io.ReadAll(response.Body)
		if !bytes.Contains(body, []byte(text)) {
			return fmt.Errorf("no %q in:\n%s", text, body)
		}
		return nil
	})
	return string(body)
}

type kubelet struct {
	podresources.UnimplementedPodResourcesListerServer
	// devices is by pod.
	devices map[string][]string
}

func (k kubelet) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	reply := new(podresources.ListPodResourcesResponse)
	for pod, ids := range k.devices {
		devices := []*podresources.ContainerDevices{{ResourceName: "nvidia.com/gpu", DeviceIds: ids}}
		reply.PodResources = append(reply.PodResources, &podresources.PodResources{
			Name: pod, Namespace: sourcetest.Namespace, Containers: []*podresources.ContainerResources{{Name: "main", Devices: devices}},
		})
	}
	return reply, nil
}

func (n *node) startKubelet(devices map[string][]string) (stop func()) {
	listener, err := new(net.ListenConfig).Listen(n.t.Context(), "unix", filepath.Join(n.folder, "kubelet.sock"))
	if err != nil {
		n.t.Fatal(err)
	}
	server := grpc.NewServer()
	podresources.RegisterPodResourcesListerServer(server, kubelet{devices: devices})
	go func() { _ = server.Serve(listener) }()
	n.t.Cleanup(server.Stop)
	return server.Stop
}
