package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

const (
	requestTimeout = 15 * time.Second
	// maxReplyBytes bounds any reply but a watch, whose events client-go bounds one by one.
	maxReplyBytes = 128 << 20
)

// silenceKlog keeps client-go's own log off stderr. Its lines may quote a reply, and the failures that
// they describe also come back as errors.
var silenceKlog = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// API builds requests on client-go's REST client.
//
// It knows only the kinds in use. client-go's typed, scale and discovery clients each link every built-in API
// group, which costs 12 MB of binary and 14 MiB of idle memory. So does its leader election, whatever the lock.
type API struct{ client *rest.RESTClient }

// NewAPI does no I/O.
func NewAPI(config *rest.Config) (*API, error) {
	silenceKlog()
	config = rest.CopyConfig(config)
	config.UserAgent = "inferscale"
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.NegotiatedSerializer = serializer.NewCodecFactory(newScheme()).WithoutConversion()
	// The default of 5 requests a second would take 17 minutes over 5,000 targets. Client has its own limits.
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return replyLimiter{next} })
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{
		Transport: transport,
		// The transport would send the token wherever a redirect points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	return &API{client}, err
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{})
	scheme.AddKnownTypes(authorizationv1.SchemeGroupVersion, &authorizationv1.SelfSubjectAccessReview{})
	for _, kind := range []string{"ScaledObject", "ScaledJob"} {
		scheme.AddKnownTypeWithName(kedaapi.Version.WithKind(kind), &kedaapi.Object{})
		scheme.AddKnownTypeWithName(kedaapi.Version.WithKind(kind+"List"), &kedaapi.ObjectList{})
	}
	return scheme
}

// Group starts a GET of an API group's own path, which lists its resources.
func (a *API) Group(version schema.GroupVersion) *rest.Request {
	return a.request(http.MethodGet, version)
}

// Get starts a GET of a resource in a namespace.
func (a *API) Get(resource schema.GroupVersionResource, namespace string) *rest.Request {
	return a.Group(resource.GroupVersion()).Namespace(namespace).Resource(resource.Resource)
}

// request leaves retries to the caller, which would otherwise learn of a fault only after ten of them.
func (a *API) request(method string, version schema.GroupVersion) *rest.Request {
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	return a.client.Verb(method).AbsPath(root, version.String()).MaxRetries(0)
}

// pods asks for protobuf, which is far cheaper to decode than JSON.
func (a *API) pods(method, namespace string) *rest.Request {
	return a.request(method, corev1.SchemeGroupVersion).Namespace(namespace).Resource("pods").
		SetHeader("Accept", runtime.ContentTypeProtobuf+", "+runtime.ContentTypeJSON)
}

// Fetch sends a request under a deadline, and decodes its JSON reply. Errors are client-go's.
func Fetch[T any](ctx context.Context, request *rest.Request) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var reply T
	result := request.Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return reply, result.Error()
	}
	if json.Unmarshal(body, &reply) != nil {
		return reply, fmt.Errorf("cannot read the reply for %s as JSON", request.URL().Path)
	}
	return reply, nil
}

// replyLimiter applies maxReplyBytes, since client-go reads a reply of any size into memory.
type replyLimiter struct{ next http.RoundTripper }

func (l replyLimiter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err == nil && !request.URL.Query().Has("watch") {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	}
	return response, err
}
