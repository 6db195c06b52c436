//go:build cluster

package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/inferscale/inferscale/internal/testkit"
)

// patience is how long anything may take. Timers run at their real speed here, and the machine may be busy.
const patience = 6 * time.Minute

// These are set once, before any test runs.
var (
	client   *kubernetes.Clientset
	nodeName string
)

func connect() error {
	if *kubeconfig == "" || *nodeExec == "" || *work == "" {
		return errors.New("-kubeconfig, -node-exec and -work are required: run these tests through scripts/cluster-test.sh")
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	if client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	nodes, err := client.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	if len(nodes.Items) != 1 {
		return fmt.Errorf("the cluster has %d nodes, and the tests need exactly one", len(nodes.Items))
	}
	nodeName = nodes.Items[0].Name
	return nil
}

// command prepares a program that knows no cluster but the one under test.
func command(ctx context.Context, words ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+*kubeconfig)
	return cmd
}

// run returns a program's standard output and error. Its input may be nil.
func run(input io.Reader, words ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := command(ctx, words...)
	cmd.Stdin = input
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(words, " "), err, output)
	}
	return string(output), err
}

func mustRun(t *testing.T, words ...string) string {
	t.Helper()
	output, err := run(nil, words...)
	must(t, err)
	return output
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check returns nil, and otherwise ends the test with its last error.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	if err := testkit.Retry(patience, time.Second, check); err != nil {
		t.Fatalf("gave up waiting: %v", err)
	}
}

// since is the time that has passed, rounded for a log.
func since(moment time.Time) time.Duration { return time.Since(moment).Round(time.Second) }

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// replace fails if there is nothing to replace, so that a change to an example cannot void a test.
func replace(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("%q is not in:\n%s", old, text)
	}
	return strings.ReplaceAll(text, old, replacement)
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// newNamespace makes one that is named after the test, and goes with it.
func newNamespace(t *testing.T) string {
	t.Helper()
	prefix := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	name := fmt.Sprintf("%.40s-%x", prefix, time.Now().UnixNano()%(1<<24))
	mustRun(t, "kubectl", "create", "namespace", name)
	t.Cleanup(func() { mustRun(t, "kubectl", "delete", "namespace", name, "--wait=false") })
	return name
}

func apply(t *testing.T, namespace, manifest string) {
	t.Helper()
	_, err := run(strings.NewReader(manifest), "kubectl", "apply", "--namespace="+namespace, "--filename=-")
	must(t, err)
}

// follow passes each object, and then every change to it, to handle until the test ends.
func follow[Object any](
	t *testing.T, start func(context.Context, metav1.ListOptions) (watch.Interface, error), handle func(Object),
) {
	t.Helper()
	watcher, err := start(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(Object); ok {
				handle(object)
			}
		}
		if t.Context().Err() == nil {
			t.Error("a watch ended early, so changes may have gone unseen")
		}
	})
	t.Cleanup(running.Wait)
}
