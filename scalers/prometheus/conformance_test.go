package prometheus

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit/conformance"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{
		Kind: Kind(), Prefix: "prometheus", TLSKey: "prometheusURL",
		TLSValue: func(address string) string { return "https://" + address },
		Keys: func(address string) conformance.Keys {
			return conformance.Keys{
				"queueSource": "prometheus", "queueTarget": "1", "prometheusURL": address, "prometheusInterval": "10ms",
				"queueQuery": "waiting", "runningQuery": "running", "completedQuery": "done",
				"gpuMemorySource": "prometheus", "gpuMemoryQuery": "memory",
			}
		},
		Credentials: func(secret string) conformance.Keys { return conformance.Keys{"prometheusTokenFromEnv": secret} },
		OtherQueue:  conformance.Keys{"queueQuery": "other"},
		Start: func(t *testing.T, secret string) conformance.Backend {
			server := sourcetest.Serve(t, "")
			return conformance.Backend{Address: server.Address, SetWork: func(work conformance.Work) {
				server.Handle(sourcetest.Bearer(secret, holding(work)))
			}}
		},
	})
}

func holding(work conformance.Work) http.HandlerFunc {
	return byQuery(map[string]string{
		"waiting": vector(fmt.Sprint(work.Waiting)),
		"running": vector(fmt.Sprint(work.Running)),
		"done":    vector(fmt.Sprint(work.Completed)),
		"memory":  vector(fmt.Sprint(float64(work.MemoryPercent) / 100)),
	})
}
