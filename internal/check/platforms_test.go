package check_test

import "testing"

const llmService = `kind: LLMInferenceService
metadata: {name: chat}
spec:
  scaling:
    maxReplicas: 4
    keda:
      advanced: {horizontalPodAutoscalerConfig: {behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}}
      triggers:
        - type: external
          metadata: {scalerAddress: "scaler.tools:6000", queueSource: pods, podServer: vllm, firstTokenTarget: 2s}
`

func TestLLMInferenceService(t *testing.T) {
	protected := edit(llmService, "2s}", "2s, protectBusyPods: 'true'}")
	runCases(t, []ruleCase{
		{"sound", llmService, "", "Checked 1 inferscale trigger"},
		{"without scaling", "kind: LLMInferenceService\nmetadata: {name: chat}\nspec: {replicas: 2}\n", "", "Checked 0"},
		{"a bad key", edit(llmService, "firstTokenTarget: 2s", "firstTokenTarget: soon"), "error bad-key", "LLMInferenceService chat"},
		{"in its prefill part", edit(llmService, "spec:\n", "spec:\n prefill:\n", "2s", "soon"), "error bad-key", "firstTokenTarget"},
		{"idle at zero", edit(llmService, "keda:\n", "keda:\n      idleReplicaCount: 0\n      cooldownPeriod: 60\n"), "error cannot-wake", ""},
		{"a second autoscaler", llmService + edit(hpa("name: cpu"), "name: worker", "name: chat-kserve"), "error second-hpa", ""},
		{"busy pods", protected, "", ""},
		{"busy groups", edit(protected, "spec:\n", "spec:\n  worker: {containers: []}\n"), "warning unprotected-pods", "LeaderWorkerSet"},
	})
}

func TestProtectionByTheKindOfTarget(t *testing.T) {
	ofKind := func(kind string) string {
		return edit(withKeys("redisLayout: rq", "protectBusyPods: 'true'"), "redisProcessingList: running", "",
			"Deployment", kind, "{name: worker}", "{name: worker, kind: "+kind+"}")
	}
	runCases(t, []ruleCase{
		{"Rollout", ofKind("Rollout"), "", ""},
		{"LeaderWorkerSet", ofKind("LeaderWorkerSet"), "warning unprotected-pods", "highest ordinal"},
		{"another", ofKind("Pool"), "warning unprotected-pods", "Unless ReplicaSets own its pods"},
	})
}
