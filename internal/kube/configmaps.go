package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/state"
)

const (
	// stateLabel has the store's name as its value.
	stateLabel = "inferscale/state"
	// statePage keeps a reply to a few megabytes.
	statePage = "32"
)

// StateStore keeps saved state in ConfigMaps, one for each group that has any.
type StateStore struct {
	api             *API
	namespace, name string
}

// StateStore does no I/O. The name starts those of the ConfigMaps.
func (c *Client) StateStore(namespace, name string) *StateStore {
	return &StateStore{c.api, namespace, name}
}

// Load implements state.Store.
func (s *StateStore) Load(ctx context.Context) (state.Entries, error) {
	entries := make(state.Entries)
	for next := ""; ; {
		request := s.request(http.MethodGet).
			Param("labelSelector", stateLabel+"="+s.name).Param("limit", statePage).Param("continue", next)
		page, err := Fetch[corev1.ConfigMapList](ctx, request)
		if err != nil {
			return nil, s.explain("list", err)
		}
		for i := range page.Items {
			for key, data := range page.Items[i].BinaryData {
				if state.IsKey(key) {
					entries[key] = data
				}
			}
		}
		if next = page.Continue; next == "" {
			return entries, nil
		}
	}
}

// Save implements state.Store with a merge patch, in which null deletes a key.
func (s *StateStore) Save(ctx context.Context, group string, entries state.Entries) error {
	name := s.name + "-" + group
	wanted := corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{stateLabel: s.name}},
		BinaryData: entries,
	}
	body, err := json.Marshal(&wanted)
	if err != nil {
		return err
	}
	patch := s.request(http.MethodPatch).Name(name).SetHeader("Content-Type", string(types.MergePatchType))
	saved, err := Fetch[corev1.ConfigMap](ctx, patch.Body(body))
	if apierrors.IsNotFound(err) {
		// It is created with no entries, since a null would not delete one here.
		empty, _ := json.Marshal(&corev1.ConfigMap{ObjectMeta: wanted.ObjectMeta})
		create := s.request(http.MethodPost).SetHeader("Content-Type", runtime.ContentTypeJSON)
		if _, err := Fetch[corev1.ConfigMap](ctx, create.Body(empty)); err != nil {
			return s.explain("create", err)
		}
		saved, err = Fetch[corev1.ConfigMap](ctx, patch.Body(body))
	}
	if err != nil || len(saved.BinaryData) > 0 {
		return s.explain("patch", err)
	}
	_, err = Fetch[metav1.Status](ctx, s.request(http.MethodDelete).Name(name))
	return s.explain("delete", err)
}

func (s *StateStore) request(method string) *rest.Request {
	return s.api.request(method, corev1.SchemeGroupVersion).Namespace(s.namespace).Resource("configmaps")
}

func (s *StateStore) explain(verb string, err error) error {
	action := fmt.Sprintf("%s ConfigMaps in the namespace %s", verb, s.namespace)
	switch statusCode(err) {
	case http.StatusForbidden:
		return fmt.Errorf("inferscale may not %s: grant that right, and check any ResourceQuota there", action)
	case http.StatusNotFound:
		return fmt.Errorf("cannot %s: check --state-namespace", action)
	}
	return explain(action, err)
}
