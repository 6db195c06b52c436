package dcgm

import (
	"context"
	"errors"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/source/promtext"
)

const (
	usedMetric = "DCGM_FI_DEV_FB_USED"
	freeMetric = "DCGM_FI_DEV_FB_FREE"
	// maxMiB is far above any device and below DCGM's blank values, which old exporters let through.
	maxMiB = 1e9
	// inUseAbove is the share of memory that the driver alone does not reach.
	inUseAbove = 0.05
)

var errNoGPU = errors.New("the reply lists no GPU: check that this is dcgm-exporter's port, and that it exports " +
	usedMetric + " and " + freeMetric)

// metrics lists the two that are read, then those that show a device whose memory series are missing.
func metrics() []string {
	return []string{
		usedMetric, freeMetric,
		"DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_SM_CLOCK", "inferscale_gpu_device_info",
	}
}

// node is what one exporter reported.
type node struct {
	// pods is by namespace, then name.
	pods map[string]map[string]usage
	// hasUnlabelled means that a device is in use and names no pod.
	hasUnlabelled bool
}

// usage adds up a pod's devices, in MiB.
type usage struct {
	used, total float64
	// lacksSeries means that one of them has no memory series.
	lacksSeries bool
}

func (u usage) plus(more usage) usage {
	return usage{u.used + more.used, u.total + more.total, u.lacksSeries || more.lacksSeries}
}

// deviceID needs the instance because MIG slices carry their GPU's UUID, and the index in case the
// UUID was dropped.
type deviceID struct{ uuid, index, instance string }

type podID struct{ namespace, name string }

type device struct {
	used, free gauge
	pods       map[podID]struct{}
}

// gauge is one figure of a device. On a shared device the exporter repeats it for each pod, or gives
// each pod's part beside a series for the whole that names none. Either way the whole is the largest.
type gauge struct {
	value float64
	seen  bool
}

func (g *gauge) observe(value float64) {
	if value >= 0 && value <= maxMiB {
		g.value = max(g.value, value)
		g.seen = true
	}
}

func (d *device) usage() usage {
	total := d.used.value + d.free.value
	if !d.used.seen || !d.free.seen || total == 0 {
		return usage{lacksSeries: true}
	}
	return usage{used: d.used.value, total: total}
}

func newNodeFetch() poll.HTTPFetch[node] {
	parser := promtext.NewParser(metrics()...)
	return func(ctx context.Context, client connect.Client) (node, error) {
		page, err := client.Metrics(ctx, "/metrics", parser)
		if err != nil {
			return node{}, err
		}
		devices := devicesOf(page)
		if len(devices) == 0 {
			return node{}, errNoGPU
		}
		return nodeOf(devices), nil
	}
}

func devicesOf(page promtext.Page) map[deviceID]*device {
	devices := make(map[deviceID]*device)
	for _, name := range metrics() {
		for _, series := range page.Series(name) {
			id := deviceID{firstLabel(series, "UUID", "uuid"), series.Label("gpu"), series.Label("GPU_I_ID")}
			d := devices[id]
			if d == nil {
				d = &device{pods: make(map[podID]struct{})}
				devices[id] = d
			}
			switch name {
			case usedMetric:
				d.used.observe(series.Value)
			case freeMetric:
				d.free.observe(series.Value)
			}
			if pod := podOf(series); pod.name != "" {
				d.pods[pod] = struct{}{}
			}
		}
	}
	return devices
}

// podOf prefers the exported labels: where Prometheus has relabelled the series, pod and namespace
// name the exporter.
func podOf(series promtext.Series) podID {
	return podID{
		namespace: firstLabel(series, "exported_namespace", "pod_namespace", "namespace"),
		name:      firstLabel(series, "exported_pod", "pod_name", "pod"),
	}
}

func nodeOf(devices map[deviceID]*device) node {
	n := node{pods: make(map[string]map[string]usage)}
	// A GPU that is cut into slices belongs to no pod itself. It speaks for slices that show nothing.
	sliced := make(map[deviceID]bool)
	for id, d := range devices {
		if id.instance != "" && (len(d.pods) > 0 || !d.usage().lacksSeries) {
			sliced[deviceID{uuid: id.uuid, index: id.index}] = true
		}
	}
	for id, d := range devices {
		use := d.usage()
		if len(d.pods) == 0 && !sliced[id] && use.used > inUseAbove*use.total {
			n.hasUnlabelled = true
		}
		for pod := range d.pods {
			if n.pods[pod.namespace] == nil {
				n.pods[pod.namespace] = make(map[string]usage)
			}
			n.pods[pod.namespace][pod.name] = n.pods[pod.namespace][pod.name].plus(use)
		}
	}
	return n
}

// firstLabel returns the first of the labels that the series has, even if it is empty.
func firstLabel(series promtext.Series, names ...string) string {
	for _, name := range names {
		if value, ok := series.Lookup(name); ok {
			return value
		}
	}
	return ""
}
