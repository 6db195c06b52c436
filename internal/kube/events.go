package kube

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/inferscale/inferscale/internal/kedaapi"
)

const (
	// Each object may have eventBurst events of one reason at once, and then one every eventEvery.
	eventBurst, eventEvery = 20, 2 * time.Minute
	// eventsPerSecond is for the whole process. The recorder queues a thousand more, and drops the rest.
	eventsPerSecond = 20
	// retryEventsAfter is how long a namespace that denies events is left alone.
	retryEventsAfter = time.Minute
)

// Announce records an event on the workload's KEDA object, and does not wait. A caller can name any object, so
// it must be one that has the trigger.
func (w *Workload) Announce(isWarning bool, reason, message string) {
	w.mu.Lock()
	found := w.owner
	w.mu.Unlock()
	if found.triggerWith(w.literals) == nil {
		return
	}
	object := &corev1.ObjectReference{
		APIVersion: kedaapi.Version.String(), Kind: "ScaledObject", Namespace: w.namespace, Name: w.name, UID: found.uid,
	}
	if found.job != nil {
		object.Kind = "ScaledJob"
	}
	kind := corev1.EventTypeNormal
	if isWarning {
		kind = corev1.EventTypeWarning
	}
	w.client.recorder().Event(object, kind, reason, message)
}

// startRecorder returns client-go's recorder, which counts an event that repeats in place of writing it again.
func (c *Client) startRecorder() record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(c.ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		BurstSize: eventBurst, QPS: float32(1 / eventEvery.Seconds()),
		// A fleet that changes all day must not use up the events for its warnings.
		SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Reason },
	}))
	broadcaster.StartRecordingToSink(&eventSink{
		client: c, limiter: rate.NewLimiter(eventsPerSecond, eventsPerSecond), denied: map[string]denial{},
	})
	return broadcaster.NewRecorder(newScheme(), corev1.EventSource{Component: "inferscale"})
}

// eventSink writes the recorder's events, which come one at a time.
type eventSink struct {
	client  *Client
	limiter *rate.Limiter
	// denied is by namespace.
	denied map[string]denial
}

type denial struct {
	at  time.Time
	err error
}

func (s *eventSink) Create(event *corev1.Event) (*corev1.Event, error) {
	body, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	return s.send(event, s.request(http.MethodPost, event).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

// Update is in the interface, and the recorder never calls it.
func (*eventSink) Update(*corev1.Event) (*corev1.Event, error) { return nil, errors.ErrUnsupported }

func (s *eventSink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	request := s.request(http.MethodPatch, event).Name(event.Name)
	return s.send(event, request.SetHeader("Content-Type", string(types.StrategicMergePatchType)).Body(patch))
}

func (s *eventSink) request(method string, event *corev1.Event) *rest.Request {
	return s.client.api.request(method, corev1.SchemeGroupVersion).Namespace(event.Namespace).Resource("events")
}

func (s *eventSink) send(event *corev1.Event, request *rest.Request) (*corev1.Event, error) {
	last, wasDenied := s.denied[event.Namespace]
	if wasDenied && time.Since(last.at) < retryEventsAfter {
		return nil, last.err
	}
	if err := s.limiter.Wait(s.client.ctx); err != nil {
		return nil, err
	}
	written, err := Fetch[corev1.Event](s.client.ctx, request)
	if !apierrors.IsForbidden(err) {
		delete(s.denied, event.Namespace)
		return &written, err
	}
	s.denied[event.Namespace] = denial{time.Now(), err}
	if !wasDenied {
		s.client.log.Info("inferscale may not write events, and goes on without them: "+
			"set the chart value rbac.writeEvents=true to have them", zap.String("namespace", event.Namespace))
	}
	return nil, err
}
