package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/inferscale/inferscale/internal/source/fair"
)

// pageSize bounds how many whole objects a list holds at once: about 5 MiB of ordinary pods.
const pageSize = 250

// listWatch makes a mirror's requests for its Reflector, and tells the mirror when a watch opens and ends.
type listWatch[M metav1.Object, T any] struct {
	// The Reflector takes this interface, and prefers the methods with a context.
	cache.ListerWatcher
	mirror *mirror[M, T]
}

// IsWatchListSemanticsUnSupported turns off lists that come as a watch's first events. An open watch would
// then no longer mean a complete copy.
func (listWatch[M, T]) IsWatchListSemanticsUnSupported() bool { return true }

func (l listWatch[M, T]) request(options metav1.ListOptions) *rest.Request {
	return l.mirror.request().SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// ListWithContext returns one page, already trimmed.
func (l listWatch[M, T]) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	m := l.mirror
	release, err := m.client.lists.Wait(ctx, m.namespace, fair.Proven)
	if err != nil {
		return nil, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The Reflector's resourceVersion is left out: with "0", the server may ignore the limit.
	page, err := l.request(metav1.ListOptions{Limit: pageSize, Continue: options.Continue}).Do(ctx).Get()
	if err != nil {
		return nil, explain(m.action(), err)
	}
	return l.trimPage(page)
}

func (l listWatch[M, T]) trimPage(page runtime.Object) (runtime.Object, error) {
	m := l.mirror
	objects, err := meta.ExtractList(page)
	position, isList := page.(metav1.ListInterface)
	if err != nil || !isList {
		return nil, unreadable(m.action())
	}
	trimmed := new(metav1.List)
	trimmed.ResourceVersion, trimmed.Continue = position.GetResourceVersion(), position.GetContinue()
	for _, object := range objects {
		manifest, ok := object.(M)
		if !ok {
			return nil, unreadable(m.action())
		}
		name := manifest.GetName()
		item := &listItem[T]{name: name, kept: m.trim(manifest, m.get(name))}
		trimmed.Items = append(trimmed.Items, runtime.RawExtension{Object: item})
	}
	return trimmed, nil
}

// listItem carries a trimmed object through the Reflector to mirror.Replace.
type listItem[T any] struct {
	name string
	kept *T
}

func (*listItem[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (i *listItem[T]) DeepCopyObject() runtime.Object { return new(*i) }

// WatchWithContext marks the copy as current, since the Reflector has applied its list by now.
func (l listWatch[M, T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	m := l.mirror
	lifetime := time.Duration(*options.TimeoutSeconds) * time.Second
	ctx, cancel := context.WithTimeout(ctx, lifetime+requestTimeout)
	opening := time.AfterFunc(requestTimeout, cancel)
	defer opening.Stop()

	options.Watch = true
	events, err := l.request(options).Watch(ctx)
	if err != nil {
		cancel()
		return nil, explain(m.action(), err)
	}
	// client-go hides a reset connection or a timeout behind a watch that has already ended.
	if _, opened := events.(*watch.StreamWatcher); !opened {
		cancel()
		return nil, errConnectionFailed
	}
	m.report(nil)
	return openWatch{Interface: events, stopped: func() {
		cancel()
		m.reportWatchEnded()
	}}, nil
}

// openWatch reports Stop, which the Reflector calls however a watch ends.
type openWatch struct {
	watch.Interface
	stopped func()
}

func (w openWatch) Stop() {
	w.Interface.Stop()
	w.stopped()
}
