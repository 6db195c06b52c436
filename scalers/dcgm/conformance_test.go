package dcgm

import (
	"fmt"
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/conformance"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/scalers/redis"
)

func TestConformance(t *testing.T) {
	nodes := 0
	conformance.Run(t, conformance.Subject{
		Kind: Kind(), Beside: []source.Kind{redis.Kind()}, Prefix: "dcgm", TLSKey: "dcgmTLS", Members: true,
		Keys: func(address string) conformance.Keys {
			return conformance.Keys{
				"queueSource": "redis", "redisURL": source.Nowhere, "redisQueue": "jobs", "queueTarget": "1",
				"gpuMemorySource": "dcgm", "dcgmAddresses": address, "dcgmPodPrefix": "worker-",
			}
		},
		Start: func(t *testing.T, _ string) conformance.Backend {
			nodes++
			server, labels := sourcetest.Serve(t, ""), held("a", fmt.Sprint("worker-", nodes))
			return conformance.Backend{Address: server.Address, SetWork: func(work conformance.Work) {
				server.Reply(gpu(labels, work.MemoryPercent))
			}}
		},
	})
}
