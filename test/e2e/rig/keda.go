//go:build e2e

package rig

import (
	"path/filepath"
	"strconv"
	"testing"
)

func kedaEnv() []string {
	return []string{
		"KEDA_CLUSTER_OBJECT_NAMESPACE=keda", "WATCH_NAMESPACE=", "KEDA_KUBERNETES_API_TIMEOUT=1m", noWatchList,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

func (c *Cluster) startKEDA() error {
	c.operatorAddress, c.adapterPort = c.Address(), c.Port()
	if _, err := c.apply("", `{apiVersion: v1, kind: Namespace, metadata: {name: keda}}`); err != nil {
		return err
	}
	_, err := c.daemon(kedaEnv(), filepath.Join(c.keda, "operator"), "--cert-dir="+c.file("certs"),
		"--metrics-service-bind-address="+c.operatorAddress,
		"--metrics-bind-address=0", "--health-probe-bind-address=0",
		"--kube-api-qps=500", "--kube-api-burst=500")
	if err != nil {
		return err
	}
	return c.startMetricsServer()
}

func (c *Cluster) startMetricsServer() error {
	return c.startAdapter("keda", kedaEnv(), filepath.Join(c.keda, "adapter"), "--cert-dir="+c.file("certs"),
		"--metrics-service-address="+c.operatorAddress, "--port="+strconv.Itoa(c.Port()))
}

// StopMetricsServer breaks every HPA in the cluster until the test ends, so the test must not be parallel.
func (c *Cluster) StopMetricsServer(t testing.TB) {
	c.adapter.Kill()
	t.Cleanup(func() { Must(t, c.startMetricsServer()) })
}
