//go:build e2e

package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Prometheus is a real one. The rig plays the Prometheus Operator, and the discovery of a Service's pods.
type Prometheus struct{ Address string }

// AcceptServiceMonitors lets a chart create one.
func (n *Namespace) AcceptServiceMonitors() {
	n.t.Helper()
	definition := n.cluster.Apply(n.t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`)
	Eventually(n.t, func() error { return definition.Has("Established", "True") })
}

// serviceMonitor has the fields that the rig can play.
type serviceMonitor struct {
	Spec struct {
		JobLabel  string
		Selector  struct{ MatchLabels labels.Set }
		Endpoints []struct {
			Port, Interval string
			HonorLabels    bool
		}
	}
}

// Prometheus starts one that scrapes as the release's ServiceMonitor says. replicas are by their pods' names.
func (r *Release) Prometheus(replicas map[string]*Scaler) *Prometheus {
	n := r.namespace
	n.t.Helper()
	var monitor serviceMonitor
	Must(n.t, n.Object("monitoring.coreos.com/v1", "ServiceMonitor", "inferscale").Decode(&monitor))
	var service corev1.Service
	Must(n.t, n.Object("v1", "Service", "inferscale").Decode(&service))
	if !monitor.Spec.Selector.MatchLabels.AsSelector().Matches(labels.Set(service.Labels)) {
		n.t.Fatalf("the ServiceMonitor selects %v, and the Service has %v", monitor.Spec.Selector.MatchLabels, service.Labels)
	}
	endpoint := monitor.Spec.Endpoints[0]

	discovery := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		targets, err := n.targetsBehind(request.Context(), &service, replicas)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, JSON(targets))
	}))
	n.t.Cleanup(discovery.Close)

	folder := n.t.TempDir()
	Must(n.t, writeFiles(folder, map[string]string{"prometheus.yaml": fmt.Sprintf(`
scrape_configs:
  - job_name: %s
    scrape_interval: %s
    honor_labels: %t
    http_sd_configs: [{url: %q, refresh_interval: 1s}]
    relabel_configs: [{target_label: endpoint, replacement: %s}]`,
		service.Labels[monitor.Spec.JobLabel], endpoint.Interval, endpoint.HonorLabels, discovery.URL, endpoint.Port)}))
	p := &Prometheus{Address: n.cluster.Address()}
	n.cluster.Serve(n.t, p.Address, "prometheus", "--config.file="+filepath.Join(folder, "prometheus.yaml"),
		"--storage.tsdb.path="+filepath.Join(folder, "data"), "--web.listen-address="+p.Address)
	return p
}

// target is an entry of Prometheus' HTTP service discovery.
type target struct {
	Addresses []string          `json:"targets"`
	Labels    map[string]string `json:"labels"`
}

// targetsBehind lists the pods that a Service selects now, with the labels that the Operator gives them.
func (n *Namespace) targetsBehind(ctx context.Context, service *corev1.Service, replicas map[string]*Scaler) ([]target, error) {
	selected := metav1.ListOptions{LabelSelector: labels.Set(service.Spec.Selector).String()}
	pods, err := n.cluster.resource(n.Name, "v1", "Pod").List(ctx, selected)
	if err != nil {
		return nil, err
	}
	targets := []target{}
	for _, pod := range pods.Items {
		targets = append(targets, target{
			Addresses: []string{replicas[pod.GetName()].HTTP},
			Labels:    map[string]string{"namespace": n.Name, "service": service.Name, "pod": pod.GetName(), "container": "inferscale"},
		})
	}
	return targets, nil
}

// Count returns how many series a query gives now.
func (p *Prometheus) Count(query string) (int, error) {
	page, err := get("http://" + p.Address + "/api/v1/query?query=" + url.QueryEscape(query))
	if err != nil {
		return 0, err
	}
	var reply struct{ Data struct{ Result []any } }
	err = json.Unmarshal([]byte(page), &reply)
	return len(reply.Data.Result), err
}
