//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	trusted, err := rig.NewCertificates("inferscale")
	rig.Must(t, err)
	foreign, err := rig.NewCertificates("inferscale")
	rig.Must(t, err)

	s, q := &scene{Namespace: cluster.Namespace(t), t: t}, newQueue(t, "list")
	s.Apply(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: tls}, stringData: %s}`, rig.JSON(trusted))
	s.install("tls: {secretName: tls}", cluster.APIServer)
	s.Apply(`
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: tls}
spec:
  secretTargetRef:
    - {parameter: caCert, name: tls, key: ca.crt}
    - {parameter: tlsClientCert, name: tls, key: tls.crt}
    - {parameter: tlsClientKey, name: tls, key: tls.key}`)
	replicas, jobs := underLoad(s, q, scaling{trigger: q.trigger(), authentication: "tls"})
	release(jobs...)
	replicas.Await(0)

	showing := func(identity rig.Certificates) credentials.TransportCredentials {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM([]byte(trusted["ca.crt"]))
		if identity != nil {
			pair, err := tls.X509KeyPair([]byte(identity["tls.crt"]), []byte(identity["tls.key"]))
			rig.Must(t, err)
			config.Certificates = []tls.Certificate{pair}
		}
		return credentials.NewTLS(config)
	}
	for name, client := range map[string]struct {
		credentials credentials.TransportCredentials
		want        codes.Code
	}{
		"with a certificate":            {showing(trusted), codes.OK},
		"without a certificate":         {showing(nil), codes.Unavailable},
		"with another CA's certificate": {showing(foreign), codes.Unavailable},
		"without TLS":                   {insecure.NewCredentials(), codes.Unavailable},
	} {
		connection, err := grpc.NewClient(s.scaler.GRPC, grpc.WithTransportCredentials(client.credentials), grpc.WithNoProxy())
		rig.Must(t, err)
		_, err = externalscaler.NewExternalScalerClient(connection).GetMetricSpec(t.Context(), &externalscaler.ScaledObjectRef{})
		if status.Code(err) != client.want {
			t.Errorf("a client %s got %v, want %s", name, err, client.want)
		}
		connection.Close()
	}
}
