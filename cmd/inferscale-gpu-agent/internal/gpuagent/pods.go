package gpuagent

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

const (
	// Pods come and go far more slowly than memory use changes.
	intervalsPerList = 3
	listTimeout      = 5 * time.Second
	maxListBytes     = 16 << 20
	// keepClaimsFor rides out a restart of the kubelet.
	keepClaimsFor = time.Minute
)

var (
	// GKE's device plugin: nvidia0, nvidia0/gi2, either with /vgpu1 when shared.
	gkeDevice = regexp.MustCompile(`^(nvidia\d+)(?:/gi(\d+))?(?:/vgpu\d+)?$`)
	// Drivers before R470 spell out a MIG device's GPU, GPU instance and compute instance.
	legacyMIGDevice = regexp.MustCompile(`^MIG-(GPU-[^/]+)/(\d+)/\d+$`)
)

type container struct{ namespace, pod, name string }

// claim says that a container holds a device.
type claim struct {
	container
	// gpu is a UUID or the name of a device file.
	gpu, instance string
}

// migResolver finds the GPU instance behind a MIG device's UUID, which DCGM does not know.
type migResolver func(uuid string) (deviceID, error)

func (a *agent) followPods(ctx context.Context) {
	log := changeLog{logger: a.Logger, failing: "pod labels may be missing", working: "reading pods from the kubelet"}
	resolve := newMIGResolver()
	var lastAnswer time.Time
	for {
		claims, answered, err := listClaims(ctx, a.KubeletSocket, resolve)
		if ctx.Err() != nil {
			return
		}
		log.report(err)
		if answered {
			lastAnswer = time.Now()
		}
		if answered || time.Since(lastAnswer) > keepClaimsFor {
			a.recordClaims(claims)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(intervalsPerList * a.Interval):
		}
	}
}

// listClaims connects anew each time, because a restarted kubelet replaces its socket. When the
// kubelet has answered, an error concerns one device and the other claims stand.
func listClaims(ctx context.Context, socket string, resolve migResolver) (claims []claim, answered bool, err error) {
	defer recoverInto(&err)
	connection, err := grpc.NewClient("passthrough:///kubelet",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxListBytes)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}))
	if err != nil {
		return nil, false, err
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	kubelet := podresources.NewPodResourcesListerClient(connection)
	reply, err := kubelet.List(ctx, new(podresources.ListPodResourcesRequest))
	if err != nil {
		return nil, false, fmt.Errorf(
			"the kubelet does not answer: mount its pod-resources folder, or set --kubelet-socket: %w", err)
	}
	claims, err = claimsOf(reply.GetPodResources(), resolve)
	return claims, true, err
}

// claimsOf goes by the form of the device ids, so that renamed resources, such as
// nvidia.com/gpu.shared, need no setting.
func claimsOf(pods []*podresources.PodResources, resolve migResolver) (claims []claim, failure error) {
	for _, pod := range pods {
		for _, resources := range pod.GetContainers() {
			holder := container{pod.GetNamespace(), pod.GetName(), resources.GetName()}
			for _, devices := range resources.GetDevices() {
				for _, id := range devices.GetDeviceIds() {
					gpu, instance, err := parseDeviceID(id, resolve)
					if err != nil {
						failure = err
					} else if gpu != "" {
						claims = append(claims, claim{holder, gpu, instance})
					}
				}
			}
		}
	}
	return claims, failure
}

// parseDeviceID returns no GPU for another vendor's device.
func parseDeviceID(id string, resolve migResolver) (gpu, instance string, err error) {
	id, _, _ = strings.Cut(id, "::") // The number of a time slice follows.
	for _, pattern := range []*regexp.Regexp{gkeDevice, legacyMIGDevice} {
		if match := pattern.FindStringSubmatch(id); match != nil {
			return match[1], match[2], nil
		}
	}
	switch {
	case strings.HasPrefix(id, "GPU-"):
		return id, "", nil
	case strings.HasPrefix(id, "MIG-"):
		found, err := resolve(id)
		return found.uuid, found.instance, err
	}
	return "", "", nil
}
