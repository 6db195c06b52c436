package gateway

import (
	"net/http"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/conformance"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func subject(kind software) conformance.Subject {
	return conformance.Subject{
		Kind: Kind(), Prefix: "gateway", TLSKey: "gatewayTLS", Members: true,
		Keys: func(address string) conformance.Keys {
			return conformance.Keys{
				"queueSource": "gateway", "queueTarget": "4",
				"gatewayKind": string(kind), "gatewayAddresses": address, "gatewayRoute": "llama",
			}
		},
		OtherQueue: conformance.Keys{"gatewayRoute": "mistral"},
	}
}

func TestInterceptorConformance(t *testing.T) {
	interceptor := subject(kedaHTTP)
	interceptor.Start = func(t *testing.T, _ string) conformance.Backend {
		server := sourcetest.Serve(t, "")
		return conformance.Backend{Address: server.Address, SetWork: func(work conformance.Work) {
			held := work.Waiting + work.Running
			server.Reply(counts(held, held+work.Completed))
		}}
	}
	conformance.Run(t, interceptor)
}

func TestPickerConformance(t *testing.T) {
	picker := subject(endpointPicker)
	picker.Credentials = func(secret string) conformance.Keys { return conformance.Keys{"gatewayTokenFromEnv": secret} }
	picker.Start = func(t *testing.T, secret string) conformance.Backend {
		server := sourcetest.Serve(t, "")
		return conformance.Backend{Address: server.Address, SetWork: func(work conformance.Work) {
			page := newNames(work.Waiting, work.Running, work.Running+work.Completed, work.Completed)
			server.Handle(sourcetest.Bearer(secret, sourcetest.Status(http.StatusOK, page)))
		}}
	}
	conformance.Run(t, picker)
}
