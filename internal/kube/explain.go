package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var (
	errNotRead          = errors.New("still waiting for the Kubernetes API server's first answer")
	errTimeout          = unreachable("no answer in time")
	errConnectionFailed = unreachable("the connection failed")
)

func unreachable(problem string) error {
	return fmt.Errorf("cannot reach the Kubernetes API server (%s): "+
		"check the control plane and the network path to it", problem)
}

// notSent is why a request was held back. It is already worded for users.
type notSent struct{ error }

// explain rewords an error of client-go, which may quote a reply or hold a port number that changes each
// time. action completes "inferscale may not ...".
func explain(action string, err error) error {
	network, isNetwork := errors.AsType[net.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, inTransport := errors.AsType[*url.Error](err)
	_, wasNotSent := errors.AsType[notSent](err)
	switch {
	case err == nil, wasNotSent:
		return err
	case statusCode(err) != 0:
		return explainStatus(action, statusCode(err))
	case isNetwork && network.Timeout(), errors.Is(err, context.Canceled):
		return errTimeout
	case errors.Is(err, syscall.ECONNREFUSED):
		return unreachable("connection refused")
	case untrusted:
		return unreachable("its certificate is not trusted")
	case inTransport, isNetwork:
		return errConnectionFailed
	}
	return unreadable(action)
}

// statusCode returns zero for an error that is not the API server's refusal.
func statusCode(err error) int {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(refusal.Status().Code)
	}
	return 0
}

func explainStatus(action string, code int) error {
	switch code {
	case http.StatusUnauthorized:
		return errors.New("the Kubernetes API server rejects inferscale's credentials: " +
			"check its ServiceAccount or kubeconfig")
	case http.StatusForbidden:
		return fmt.Errorf("inferscale may not %s: "+
			"grant that right, or add the namespace to the chart value rbac.namespaces", action)
	case http.StatusNotFound:
		return fmt.Errorf("cannot %s: the Kubernetes API server has no such resource; "+
			"check the name, and that its CRD is installed", action)
	}
	return fmt.Errorf("cannot %s: the Kubernetes API server answered %d %s", action, code, http.StatusText(code))
}

func unreadable(action string) error {
	return fmt.Errorf("cannot %s: the Kubernetes API server's reply was cut short, malformed or over %d MiB",
		action, maxReplyBytes>>20)
}

// notRead adds the limit, if any, that delays a first answer.
func notRead(limit error) error {
	if limit == nil {
		return errNotRead
	}
	return fmt.Errorf("%w, and %w", errNotRead, limit)
}
