apiVersion: v2
name: inferscale
description: A KEDA external scaler for GPU workloads, on queue depth, GPU memory and p99 latency
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [keda, autoscaling, gpu, inference]
annotations:
  artifacthub.io/license: Apache-2.0
