//go:build cluster

package cluster

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scalerPods names the replicas of inferscale that are ready and not stopping. While the API server
// cannot list them, there are none.
func scalerPods() (names []string) {
	options := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=inferscale"}
	pods, err := client.CoreV1().Pods("inferscale").List(context.Background(), options)
	if err != nil {
		return nil
	}
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, isReady) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// getPage reads a page of a pod in inferscale's namespace, through the API server.
func getPage(t *testing.T, pod, port, path string, query map[string]string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	return client.CoreV1().Pods("inferscale").ProxyGet("http", pod, port, path, query).DoRaw(ctx)
}

// metricOn reads one of the fleet's metrics from a replica. Of several series, it returns the highest.
func (f *fleet) metricOn(t *testing.T, pod, name string) (float64, error) {
	page, err := getPage(t, pod, "8080", "metrics", nil)
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return 0, err
	}
	var values []float64
	for _, series := range families[name].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["namespace"] == f.namespace && labels["name"] == f.object {
			// A series is a gauge or a counter, and the other reads 0.
			values = append(values, series.GetGauge().GetValue()+series.GetCounter().GetValue())
		}
	}
	if len(values) == 0 {
		return 0, fmt.Errorf("%s has no %s for %s/%s", pod, name, f.namespace, f.object)
	}
	return slices.Max(values), nil
}

// lastCall finds the replica that KEDA last asked about the fleet, and when it did.
func (f *fleet) lastCall(t *testing.T) (serving string, at time.Time, err error) {
	youngest := math.Inf(1)
	for _, pod := range scalerPods() {
		asked := time.Now()
		age, err := f.metricOn(t, pod, "inferscale_last_call_age_seconds")
		if err == nil && age < youngest {
			youngest, serving, at = age, pod, asked.Add(-time.Duration(age*float64(time.Second)))
		}
	}
	if serving == "" {
		return "", at, fmt.Errorf("KEDA has asked no ready replica about %s/%s", f.namespace, f.object)
	}
	return serving, at, nil
}

// awaitCall waits for KEDA's next call about the fleet, and returns the replica that got it.
func (f *fleet) awaitCall(t *testing.T) (serving string) {
	t.Helper()
	began := time.Now()
	eventually(t, func() (err error) {
		var at time.Time
		if serving, at, err = f.lastCall(t); err == nil && at.Before(began) {
			err = fmt.Errorf("KEDA has not asked about %s/%s for %s", f.namespace, f.object, since(at))
		}
		return err
	})
	return serving
}

// metric reads from the serving replica.
func (f *fleet) metric(t *testing.T, name string) (float64, error) {
	serving, _, err := f.lastCall(t)
	if err != nil {
		return 0, err
	}
	return f.metricOn(t, serving, name)
}

func (f *fleet) awaitMetric(t *testing.T, name string, want float64) {
	t.Helper()
	eventually(t, func() error {
		got, err := f.metric(t, name)
		if err == nil && got != want {
			err = fmt.Errorf("%s is %v in %s, want %v", name, got, f.namespace, want)
		}
		return err
	})
}
