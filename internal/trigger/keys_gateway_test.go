package trigger

import "testing"

func TestGatewayKeys(t *testing.T) {
	type keys = map[string]string
	checkSourceKeys(t, keys{"queueSource": "gateway", "queueTarget": "5", "gatewayKind": "KEDA-HTTP", "gatewayAddresses": "a", "gatewayRoute": "llama"},
		[]sourceKeyCase{
			{},
			{keys{"gatewayRoute": "other/llama"}, "", ""},
			{keys{"gatewayKind": "endpoint-picker", "gatewayRoute": "", "gatewayTokenFromEnv": "s3cret"}, "", ""},
			{keys{"gatewayKind": "envoy"}, "gatewayKind", "keda-http or endpoint-picker"},
			{keys{"gatewayAddresses": ""}, "gatewayAddresses", "missing"},
			{keys{"gatewayRoute": ""}, "gatewayRoute", "InterceptorRoute"},
			{keys{"gatewayRoute": "/v1/chat"}, "gatewayRoute", "not a URL or a path"},
			{keys{"gatewayTokenFromEnv": "s3cret"}, "gatewayTokenFromEnv", "takes no token"},
			{keys{"gatewayKind": "endpoint-picker", "gatewayRoute": "other/llama"}, "gatewayRoute", "leave out the namespace"},
		})
}
