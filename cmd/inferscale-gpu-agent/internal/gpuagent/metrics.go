package gpuagent

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// gauge is a metric's name. Those that start with DCGM are dcgm-exporter's.
type gauge string

const (
	memoryUsed  gauge = "DCGM_FI_DEV_FB_USED"
	memoryFree  gauge = "DCGM_FI_DEV_FB_FREE"
	utilization gauge = "DCGM_FI_DEV_GPU_UTIL"
	// present lets a reader tell a device with blank values from no device.
	present gauge = "inferscale_gpu_device_info"
)

func (a *agent) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", a.serveMetrics)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if _, _, err := a.latest(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if a.hung() {
			http.Error(w, "a DCGM call is hanging", http.StatusServiceUnavailable)
		}
	})
	return mux
}

// serveMetrics fails the request rather than serve old figures, which would carry no sign of their age.
func (a *agent) serveMetrics(w http.ResponseWriter, r *http.Request) {
	devices, claims, err := a.latest()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	// Compressing a few kilobytes every second costs more than it saves.
	options := promhttp.HandlerOpts{DisableCompression: true}
	promhttp.HandlerFor(newRegistry(a.NodeName, devices, claims), options).ServeHTTP(w, r)
}

// newRegistry holds one reading. A shared device's figures are repeated for each container on it.
func newRegistry(node string, devices []device, claims []claim) *prometheus.Registry {
	labels := []string{"gpu", "UUID", "device", "modelName", "GPU_I_ID", "Hostname", "namespace", "pod", "container"}
	registry := prometheus.NewRegistry()
	gauges := make(map[gauge]*prometheus.GaugeVec)
	for name, help := range map[gauge]string{
		memoryUsed:  "Device memory in use, in MiB.",
		memoryFree:  "Device memory free, in MiB.",
		utilization: "Share of time that the GPU was busy, in percent.",
		present:     "1 for each device and container that holds it.",
	} {
		gauges[name] = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: string(name), Help: help}, labels)
		registry.MustRegister(gauges[name])
	}
	for _, d := range devices {
		for _, holder := range holders(d, claims) {
			values := []string{
				strconv.FormatUint(uint64(d.index), 10), d.uuid, d.file, d.model, d.instance, node,
				holder.namespace, holder.pod, holder.name,
			}
			gauges[present].WithLabelValues(values...).Set(1)
			for name, value := range d.values {
				gauges[name].WithLabelValues(values...).Set(value)
			}
		}
	}
	return registry
}

// holders lists the containers on a device, or one with no name if it is free.
func holders(d device, claims []claim) []container {
	var found []container
	for _, c := range claims {
		sameGPU := c.gpu == d.uuid || c.gpu == d.file
		if sameGPU && c.instance == d.instance && !slices.Contains(found, c.container) {
			found = append(found, c.container)
		}
	}
	if len(found) == 0 {
		return []container{{}}
	}
	return found
}
