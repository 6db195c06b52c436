package live

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
)

var (
	metricsGroup      = kedaapi.ExternalMetrics.Group
	metricsAPIService = kedaapi.ExternalMetrics.Version + "." + metricsGroup
)

// oldestKEDA is the first with the force-activation annotation. docs/start/install.md states it.
var oldestKEDA = version.MustParseGeneric("2.18")

type apiService struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Service struct{ Namespace, Name string }
	}
	Status struct{ Conditions kedaapi.Conditions }
}

// checkMetricsAPI calls the API itself, which any user may. The APIService only adds the reason.
func (c *cluster) checkMetricsAPI(ctx context.Context) Link {
	fix := "The HPA cannot read any metric. See that KEDA's metrics server runs and that the API server " +
		"can reach it: kubectl describe apiservice " + metricsAPIService
	registry := c.api.Group(schema.GroupVersion{Group: "apiregistration.k8s.io", Version: "v1"})
	service, err := kube.Fetch[apiService](ctx, registry.Resource("apiservices").Name(metricsAPIService))
	registered := err == nil
	if available := service.Status.Conditions.Get("Available"); available.Status == "False" {
		return broken(metricsGroup+" does not answer: "+available.String(), fix)
	}

	if installed := kedaVersion(service.Metadata); installed != nil && installed.LessThan(oldestKEDA) {
		return broken(fmt.Sprintf("KEDA is %s, and inferscale needs %s or later", installed, oldestKEDA),
			"Upgrade KEDA. An older one ignores force-activation, and so can take a busy fleet to zero.")
	}

	_, err = kube.Fetch[metav1.APIResourceList](ctx, c.api.Group(kedaapi.ExternalMetrics))
	switch {
	case denied(err):
		return unchecked(err)
	case apierrors.IsNotFound(err) && !registered:
		return broken(metricsGroup+" is not registered", "Install KEDA, with its metrics server.")
	case err != nil:
		return broken(metricsGroup+" does not answer: "+err.Error(), fix)
	case registered:
		return ok("%s answers from %s/%s", metricsGroup, service.Spec.Service.Namespace, service.Spec.Service.Name)
	}
	return ok("%s answers", metricsGroup)
}

// kedaVersion reads the labels that KEDA's chart and release manifests put on the APIService. It returns
// nil if they are missing, or another project's.
func kedaVersion(service metav1.ObjectMeta) *version.Version {
	if !strings.Contains(service.Labels["app.kubernetes.io/part-of"], "keda") {
		return nil
	}
	installed, _ := version.ParseGeneric(service.Labels["app.kubernetes.io/version"])
	return installed
}
