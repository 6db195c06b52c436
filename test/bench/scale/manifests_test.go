//go:build e2e

package scale

import (
	"fmt"
	"time"

	"github.com/inferscale/inferscale/test/e2e/rig"
)

// The objects are as large as a small real application's, since inferscale has to decode them.

const (
	templateHash = "7d9c6b5f48"
	maxReplicas  = 1000
	image        = "registry.example.com/inference/worker:2.14.1"
	imageDigest  = "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"
)

const containersJSON = `[{
	"name": "worker", "image": "` + image + `",
	"command": ["celery", "--app=inference", "worker", "--concurrency=1", "--prefetch-multiplier=1"],
	"env": [
		{"name": "CELERY_BROKER_URL", "valueFrom": {"secretKeyRef": {"name": "broker", "key": "url"}}},
		{"name": "MODEL_PATH", "value": "/models/current"}, {"name": "LOG_LEVEL", "value": "info"}],
	"resources": {"requests": {"cpu": "2", "memory": "16Gi"}, "limits": {"memory": "16Gi", "nvidia.com/gpu": "1"}},
	"readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/ready"]}},
	"volumeMounts": [{"name": "models", "mountPath": "/models", "readOnly": true}]}]`

const podSpecJSON = `"terminationGracePeriodSeconds": 210, "containers": ` + containersJSON + `,
	"volumes": [{"name": "models", "persistentVolumeClaim": {"claimName": "models"}}],
	"tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]`

func deploymentJSON(w *workload) string {
	return fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": %[1]q}, "spec": {
		"replicas": %[2]d, "selector": {"matchLabels": {"app": %[1]q}},
		"template": {"metadata": {"labels": {"app": %[1]q}}, "spec": {%[3]s}}}}`,
		w.ref.GetName(), w.pods, podSpecJSON)
}

func podJSON(w *workload, index int) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {
		"name": %[1]q, "labels": {"app": %[2]q, "pod-template-hash": %[3]q},
		"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "%[2]s-%[3]s",
			"uid": "0b5e7c1a-64f2-4d0e-9a37-5c8d21f6e9b4", "controller": true, "blockOwnerDeletion": true}]},
		"spec": {"nodeName": %[4]q, %[5]s}}`,
		w.podName(index), w.ref.GetName(), templateHash, rig.Node, podSpecJSON)
}

func podStatusJSON(w *workload, index int) string {
	return fmt.Sprintf(`{"status": {
		"phase": "Running", "startTime": %[1]q, "hostIP": "127.0.0.1", "podIP": %[2]q, "podIPs": [{"ip": %[2]q}],
		"conditions": [
			{"type": "PodReadyToStartContainers", "status": "True", "lastTransitionTime": %[1]q},
			{"type": "Initialized", "status": "True", "lastTransitionTime": %[1]q},
			{"type": "Ready", "status": "True", "lastTransitionTime": %[1]q},
			{"type": "ContainersReady", "status": "True", "lastTransitionTime": %[1]q},
			{"type": "PodScheduled", "status": "True", "lastTransitionTime": %[1]q}],
		"containerStatuses": [{"name": "worker", "ready": true, "started": true, "restartCount": 0,
			"state": {"running": {"startedAt": %[1]q}},
			"image": %[3]q, "imageID": "%[3]s@sha256:%[4]s", "containerID": "containerd://%[4]s"}]}}`,
		time.Now().UTC().Format(time.RFC3339), w.podIP(index), image, imageDigest)
}

func scaledObjectJSON(w *workload, apiVersion, kind string) string {
	return fmt.Sprintf(`{"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {
		"name": %[1]q, "labels": {"scaledobject.keda.sh/name": %[1]q}, "finalizers": ["finalizer.keda.sh"]},
		"spec": {"scaleTargetRef": {"apiVersion": %[2]q, "kind": %[3]q, "name": %[1]q}, "maxReplicaCount": %[4]d,
			"triggers": [{"type": "external-push", "metadata": %[5]s}]}}`,
		w.ref.GetName(), apiVersion, kind, maxReplicas, rig.JSON(w.ref.GetScalerMetadata()))
}

func scaledObjectStatusJSON(w *workload) string {
	activity := `"status": "True", "reason": "ScalerActive", "message": "Scaling is performed because triggers are active"`
	if w.pods == 0 {
		activity = `"status": "False", "reason": "ScalerNotActive",
			"message": "Scaling is not performed because triggers are not active"`
	}
	return fmt.Sprintf(`{"status": {
		"hpaName": "keda-hpa-%s", "externalMetricNames": ["s0-replicas"], "originalReplicaCount": %d,
		"conditions": [
			{"type": "Ready", "status": "True", "reason": "ScaledObjectReady",
				"message": "ScaledObject is defined correctly and is ready for scaling"},
			{"type": "Active", %s},
			{"type": "Fallback", "status": "False", "reason": "NoFallbackFound",
				"message": "No fallbacks are active on this scaled object"},
			{"type": "Paused", "status": "False"}]}}`,
		w.ref.GetName(), w.pods, activity)
}
