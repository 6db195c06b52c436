package live

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	requestTimeout = 15 * time.Second
	maxReplyBytes  = 128 << 20
)

// cluster reads JSON by path, since the chain crosses discovery, subresources and any workload kind.
type cluster struct {
	client    *rest.RESTClient
	namespace string
}

func newCluster(config *rest.Config, namespace string) (*cluster, error) {
	// The scheme serves only to read the Status of a refusal.
	scheme := runtime.NewScheme()
	scheme.AddUnversionedTypes(metav1.Unversioned, &metav1.Status{})
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return &cluster{client, namespace}, nil
}

func (c *cluster) get(ctx context.Context, into any, location string, query url.Values) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := c.client.Get().AbsPath(location).MaxRetries(0)
	for name := range query {
		request.Param(name, query.Get(name))
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxReplyBytes)).Decode(into); err != nil {
		return fmt.Errorf("cannot read the reply for %s as JSON", location)
	}
	return nil
}

// path locates a resource of the workload's namespace. The core group is "".
func (c *cluster) path(group, version string, parts ...string) string {
	root := "/apis"
	if group == "" {
		root = "/api"
	}
	return path.Join(append([]string{root, group, version, "namespaces", c.namespace}, parts...)...)
}

// hidden reports whether the error says nothing about the thing that was asked for.
func hidden(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

type condition struct{ Type, Status, Reason, Message string }

func (c condition) String() string {
	return fmt.Sprintf("%s is %s (%s): %s", c.Type, c.Status, c.Reason, c.Message)
}

type conditions []condition

func (all conditions) get(name string) condition {
	for _, c := range all {
		if c.Type == name {
			return c
		}
	}
	return condition{}
}
