package gateway

import (
	"testing"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/testkit/sourcetest"
	"github.com/inferscale/inferscale/scalers/pods"
)

var schema = source.SchemaOf(Kind(), pods.Kind())

func TestGatewayKeys(t *testing.T) {
	type keys = map[string]string
	sourcetest.CheckKeys(t, schema, keys{"queueSource": "gateway", "queueTarget": "5", "gatewayKind": "KEDA-HTTP", "gatewayAddresses": "a", "gatewayRoute": "llama"},
		[]sourcetest.KeyCase{
			{},
			{Changes: keys{"gatewayRoute": "other/llama"}},
			{Changes: keys{"gatewayKind": "endpoint-picker", "gatewayRoute": "", "gatewayTokenFromEnv": "s3cret"}},
			{Changes: keys{"gatewayKind": "envoy"}, Key: "gatewayKind", Fix: "keda-http or endpoint-picker"},
			{Changes: keys{"gatewayServerName": "a"}, Key: "gatewayServerName", Fix: "set gatewayTLS to true"},
			{Changes: keys{"gatewayAddresses": ""}, Key: "gatewayAddresses", Fix: "missing"},
			{Changes: keys{"gatewayRoute": ""}, Key: "gatewayRoute", Fix: "InterceptorRoute"},
			{Changes: keys{"gatewayRoute": "/v1/chat"}, Key: "gatewayRoute", Fix: "not a URL or a path"},
			{Changes: keys{"gatewayTokenFromEnv": "s3cret"}, Key: "gatewayTokenFromEnv", Fix: "takes no token"},
			{Changes: keys{"gatewayKind": "endpoint-picker", "gatewayRoute": "other/llama"}, Key: "gatewayRoute", Fix: "leave out the namespace"},
		})
}
