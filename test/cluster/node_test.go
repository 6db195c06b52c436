//go:build cluster

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func nodeCommand(words ...string) []string { return append(strings.Fields(*nodeExec), words...) }

// process is the first process of a container, as the node sees it. Faults are injected through it.
type process struct{ pid string }

// processOf waits for a container to run.
func processOf(t *testing.T, namespace, pod, container string) (found process) {
	t.Helper()
	eventually(t, func() error {
		object, err := client.CoreV1().Pods(namespace).Get(t.Context(), pod, metav1.GetOptions{})
		if err != nil {
			return err
		}
		tasks := mustRun(t, nodeCommand("ctr", "--namespace=k8s.io", "tasks", "list")...)
		for task := range strings.Lines(tasks) {
			// The columns are the container's ID, the PID and the state.
			columns := strings.Fields(task)
			if len(columns) == 3 && "containerd://"+columns[0] == containerID(object, container) && columns[2] == "RUNNING" {
				found.pid = columns[1]
				return nil
			}
		}
		return fmt.Errorf("the container %s of %s is not running", container, pod)
	})
	return found
}

func containerID(pod *corev1.Pod, container string) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == container {
			return status.ContainerID
		}
	}
	return ""
}

func (p process) signal(t *testing.T, name string) {
	t.Helper()
	mustRun(t, nodeCommand("sh", "-c", "kill -s "+name+" "+p.pid)...)
}

func (p process) awaitEnd(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		_, err := run(nil, nodeCommand("test", "!", "-e", "/proc/"+p.pid)...)
		return err
	})
}

// dropPackets silences the process's pod for as long as that exists, as the loss of its node would.
// Its peers get no reset. The rules are in the pod's own network namespace.
func (p process) dropPackets(t *testing.T) {
	t.Helper()
	mustRun(t, nodeCommand("nsenter", "--net", "--target="+p.pid,
		"sh", "-c", "iptables --policy INPUT DROP && iptables --policy OUTPUT DROP")...)
}
