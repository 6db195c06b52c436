//go:build e2e

package rig

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"sigs.k8s.io/yaml"
)

// adapterValues are the values of prometheus-community's chart that the rig can play. Any other is an error.
type adapterValues struct {
	// Prometheus names a Service, which the rig cannot resolve.
	Prometheus struct {
		URL  string
		Port int
	}
	Rules struct {
		Default  bool
		External []any
	}
}

// PrometheusAdapter runs prometheus-adapter as its chart would with a file of values, but on the Prometheus
// at an address. The cluster must be one without KEDA.
func (n *Namespace) PrometheusAdapter(valuesFile, prometheus string) {
	n.t.Helper()
	text, err := os.ReadFile(valuesFile)
	Must(n.t, err)
	var values adapterValues
	values.Rules.Default = true // As in the chart.
	Must(n.t, yaml.UnmarshalStrict(text, &values))
	if values.Rules.Default {
		n.t.Fatalf("%s must set rules.default to false: the rig lacks the chart's default rules", valuesFile)
	}

	c := n.cluster
	config := JSON(map[string]any{"externalRules": values.Rules.External})
	Must(n.t, writeFiles(c.dir, map[string]string{"adapter.yaml": config}))
	c.adapterPort = c.Port()
	Must(n.t, c.startAdapter(n.Name, nil, os.Getenv("PROMETHEUS_ADAPTER"), "--config="+c.file("adapter.yaml"),
		"--prometheus-url=http://"+prometheus, "--metrics-relist-interval=1m"))
}

// startAdapter runs a server of the external metrics API behind a Service in a namespace, and waits until
// the API server passes requests on to it.
func (c *Cluster) startAdapter(namespace string, env []string, program string, args ...string) error {
	_, err := c.apply(namespace, `
apiVersion: v1
kind: Service
metadata: {name: metrics}
spec: {type: ExternalName, externalName: localhost}`)
	if err != nil {
		return err
	}
	args = append(args, "--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(c.adapterPort),
		"--tls-cert-file="+c.file("certs/tls.crt"), "--tls-private-key-file="+c.file("certs/tls.key"),
		"--lister-kubeconfig="+c.Kubeconfig, "--authentication-kubeconfig="+c.Kubeconfig,
		"--authorization-kubeconfig="+c.Kubeconfig)
	if c.adapter, err = c.daemon(env, program, args...); err != nil {
		return err
	}
	return c.adapter.await(func() error { return c.probeMetricsAPI(namespace) })
}

// probeMetricsAPI changes the APIService each time, which makes the API server try it again at once.
func (c *Cluster) probeMetricsAPI(namespace string) error {
	service, err := c.apply("", fmt.Sprintf(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io, annotations: {probed: %q}}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: %s, name: metrics, port: %d}`, time.Now(), namespace, c.adapterPort))
	if err != nil {
		return err
	}
	if err := service.Has("Available", "True"); err != nil {
		return err
	}
	// The condition may date from an earlier server.
	_, err = c.Run("kubectl", "get", "--raw=/apis/external.metrics.k8s.io/v1beta1")
	return err
}
