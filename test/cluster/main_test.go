//go:build cluster

// Package cluster tests the chart and the examples as a user runs them: on a real kubelet, under real
// KEDA, with real Celery workers. Run it with scripts/cluster-test.sh.
//
// The tests know the cluster only by a kubeconfig and a command that runs programs on its one node.
// Those that disturb inferscale or KEDA run alone. The others run together, each in its own namespace.
package cluster

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "the kubeconfig of a cluster that the tests may ruin")
	nodeExec   = flag.String("node-exec", "", "a command that runs its arguments as root on the cluster's one node")
	work       = flag.String("work", "", "the folder that has images/, keda/ and baseline-chart/, and gets logs/")
)

const (
	chart    = "../../deploy/helm/inferscale"
	examples = "../../examples/"
)

func TestMain(m *testing.M) {
	flag.Parse()
	started := time.Now()
	for _, step := range []func() error{connect, loadImages, addGPUs, install} {
		if err := step(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	fmt.Printf("Installed KEDA and the chart in %s\n", since(started))
	if m.Run() != 0 {
		saveLogs()
	}
}

func loadImages() error {
	archives, err := filepath.Glob(filepath.Join(*work, "images", "*.tar"))
	for _, path := range archives {
		err = errors.Join(err, loadImage(path))
	}
	return err
}

func loadImage(path string) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = run(archive, nodeCommand("ctr", "--namespace=k8s.io", "images", "import", "-")...)
	return err
}

// addGPUs lets the examples' pods be scheduled. No device stands behind the number.
func addGPUs() error {
	_, err := run(nil, "kubectl", "patch", "node", nodeName, "--subresource=status", "--type=merge",
		`--patch={"status": {"capacity": {"nvidia.com/gpu": "64"}}}`)
	return err
}

// install first removes what an earlier run left, so that a cluster can be used again.
func install() error {
	for _, command := range [][]string{
		{"kubectl", "delete", "--ignore-not-found", "--filename=testdata/desk.yaml"},
		{"helm", "uninstall", "--ignore-not-found", "inferscale", "--namespace=inferscale"},

		{"kubectl", "apply", "--server-side", "--kustomize=" + filepath.Join(*work, "keda", "default")},
		{"kubectl", "apply", "--filename=testdata/desk.yaml"},
		// This is the command of docs/start/install.md.
		{"helm", "install", "inferscale", chart, "--namespace", "inferscale", "--create-namespace",
			"--set", "image.repository=registry.example.com/inferscale"},

		{"kubectl", "rollout", "status", "--namespace=inferscale", "deployment/inferscale"},
		{"kubectl", "rollout", "status", "--namespace=keda", "deployment"},
		{"kubectl", "wait", "--timeout=5m", "--for=condition=Available", "apiservice/v1beta1.external.metrics.k8s.io"},
		{"kubectl", "wait", "--timeout=5m", "--for=condition=Ready", "--namespace=default", "pod/desk"},
	} {
		if _, err := run(nil, command...); err != nil {
			return err
		}
	}
	return nil
}

// saveLogs keeps the objects, events and logs of the pods that are left.
func saveLogs() {
	_, err := run(nil, "kubectl", "cluster-info", "dump", "--namespaces=default,inferscale,keda",
		"--output=yaml", "--output-directory="+filepath.Join(*work, "logs"))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}
