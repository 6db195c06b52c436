{{- if .Values.gpuAgent.enabled }}
{{- $agent := .Values.gpuAgent }}
{{- $security := $agent.securityContext }}
{{- if and $agent.mig (not $agent.hostEngine) }}
{{- $security = mergeOverwrite (deepCopy $security) (dict "capabilities" (dict "add" (list "SYS_ADMIN"))) }}
{{- $_ := unset $security "allowPrivilegeEscalation" }}
{{- end }}
{{- if $agent.driverDirectory }}
{{- $security = merge (dict "privileged" true) (omit $security "allowPrivilegeEscalation") }}
{{- end }}
{{- /* From 25.10, the GPU Operator no longer makes nvidia the default runtime. */}}
{{- $runtime := $agent.runtimeClassName }}
{{- $onOperatorNodes := get ($agent.nodeSelector | default dict) "nvidia.com/gpu.present" }}
{{- if and (kindIs "invalid" $runtime) $onOperatorNodes (not $agent.nri) (not $agent.driverDirectory) }}
{{- $runtime = "nvidia" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "inferscale.agentMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "inferscale.agentSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "inferscale.agentSelector" . | nindent 8 }}
      {{- if $agent.nri }}
      annotations:
        nvidia.cdi.k8s.io/container.gpu-agent: management.nvidia.com/gpu=all
      {{- end }}
    spec:
      {{- with $runtime }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with index $agent $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: gpu-agent
          image: {{ include "inferscale.image" (list $agent.image .Chart) }}
          imagePullPolicy: {{ $agent.image.pullPolicy }}
          args:
            - --http-address=:9400
            - --sample-interval={{ $agent.sampleInterval }}
            {{- with $agent.hostEngine }}
            - {{ printf "--host-engine=%s" . | quote }}
            {{- end }}
            {{- with $agent.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            # Shows every GPU to the agent without taking one from the scheduler.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility,compute
            {{- if $agent.mig }}
            - name: NVIDIA_MIG_MONITOR_DEVICES
              value: all
            {{- end }}
            {{- if $agent.driverDirectory }}
            - name: LD_LIBRARY_PATH
              value: /usr/local/nvidia/lib64
            {{- end }}
            - name: INFERSCALE_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # For a hostEngine of $(NODE_IP):5555.
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            {{- with $agent.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 9400
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            {{- toYaml $security | nindent 12 }}
          volumeMounts:
            - name: pod-resources
              mountPath: /var/lib/kubelet/pod-resources
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- if $agent.driverDirectory }}
            - name: driver
              mountPath: /usr/local/nvidia
              readOnly: true
            {{- end }}
      volumes:
        {{- with $agent.driverDirectory }}
        - name: driver
          hostPath:
            path: {{ . | quote }}
            type: Directory
        {{- end }}
        - name: tmp
          emptyDir: {}
        - name: pod-resources
          hostPath:
            path: {{ $agent.podResourcesDirectory | quote }}
            type: Directory
---
# Headless, so that the name in dcgmAddresses stands for every node's agent. One that is not ready
# stays listed, so that its node shows as unread and is not silently left out.
apiVersion: v1
kind: Service
metadata:
  {{- include "inferscale.agentMetadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "inferscale.agentSelector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 9400
      targetPort: metrics
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "inferscale.agentMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "inferscale.agentSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9400
      from:
        - podSelector:
            matchLabels:
              {{- include "inferscale.selector" . | nindent 14 }}
        {{- with .Values.networkPolicy.httpFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
