{{- $tlsSecret := include "inferscale.tlsSecret" . -}}
{{- $elects := include "inferscale.elects" . -}}
{{- $workloads := or .Values.workloads .Values.workloadsSecret -}}
{{- if and .Values.workloads .Values.workloadsSecret }}
{{- fail "workloads and workloadsSecret are both set: move the entries into the Secret" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "inferscale.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "inferscale.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- if or .Values.workloads .Values.podAnnotations }}
      annotations:
        {{- with .Values.workloads }}
        checksum/workloads: {{ toYaml . | sha256sum | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "inferscale.serviceAccount" . }}
      automountServiceAccountToken: {{ .Values.kubernetes }}
      # Flags are also INFERSCALE_* variables, which is what this Service's links would be named.
      enableServiceLinks: false
      # A leader that stops waits for its successor.
      terminationGracePeriodSeconds: 45
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "inferscale.selector" . | nindent 20 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: inferscale
          image: {{ include "inferscale.image" (list .Values.image .Chart) }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --grpc-address=:6000
            - --http-address=:8080
            - --sample-interval={{ .Values.sampleInterval }}
            - --log-level={{ .Values.logLevel }}
            - --shutdown-delay=5s
            {{- if not .Values.kubernetes }}
            - --kubernetes=false
            {{- else if .Values.rbac.readSecrets }}
            - --read-secrets
            {{- end }}
            {{- if and .Values.kubernetes .Values.rbac.namespaces }}
            - {{ printf "--namespaces=%s" (join "," .Values.rbac.namespaces) | quote }}
            {{- end }}
            {{- if .Values.kubernetes }}
            - --state-namespace={{ .Release.Namespace }}
            - --state-name={{ include "inferscale.stateName" . }}
            {{- end }}
            {{- if $elects }}
            - --lease={{ .Release.Namespace }}/{{ include "inferscale.fullname" . }}
            - --pod-name=$(POD_NAME)
            - --leader-label={{ include "inferscale.leaderLabel" . }}={{ .Release.Service }}
            {{- end }}
            {{- with .Values.allowHosts }}
            - {{ printf "--allow-hosts=%s" (join "," .) | quote }}
            {{- end }}
            {{- with .Values.maxTriggers }}
            - --max-triggers={{ int64 . }}
            {{- end }}
            {{- with .Values.maxTriggersPerNamespace }}
            - --max-triggers-per-namespace={{ int64 . }}
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert=/etc/inferscale/tls/tls.crt
            - --tls-key=/etc/inferscale/tls/tls.key
            {{- if .Values.tls.mutual }}
            - --tls-client-ca=/etc/inferscale/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- if $workloads }}
            - --workloads=/etc/inferscale/workloads/workloads.yaml
            {{- end }}
            {{- with .Values.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- if or $tlsSecret $elects .Values.extraEnv }}
          env:
            {{- if $tlsSecret }}
            # For inferscale explain under kubectl exec. serve does not read these.
            - {name: INFERSCALE_SERVER_NAME, value: {{ include "inferscale.host" . }}}
            {{- if or .Values.tls.mutual .Values.tls.certManager.issuerRef.name }}
            - {name: INFERSCALE_SERVER_CA, value: /etc/inferscale/tls/ca.crt}
            - {name: INFERSCALE_CLIENT_CERT, value: /etc/inferscale/tls/tls.crt}
            - {name: INFERSCALE_CLIENT_KEY, value: /etc/inferscale/tls/tls.key}
            {{- end }}
            {{- end }}
            {{- if $elects }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - name: grpc
              containerPort: 6000
            - name: http
              containerPort: 8080
          # KEDA waits on a replica that hangs, and the HPA gives up after 60 s. This ends one in about 25.
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
            terminationGracePeriodSeconds: 2
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          {{- if or $tlsSecret $workloads .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $tlsSecret }}
            - name: tls
              mountPath: /etc/inferscale/tls
              readOnly: true
            {{- end }}
            {{- if $workloads }}
            - name: workloads
              mountPath: /etc/inferscale/workloads
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $tlsSecret $workloads .Values.extraVolumes }}
      volumes:
        {{- if $tlsSecret }}
        - name: tls
          secret:
            secretName: {{ $tlsSecret | quote }}
        {{- end }}
        {{- if $workloads }}
        - name: workloads
          {{- with .Values.workloadsSecret }}
          secret:
            secretName: {{ quote . }}
          {{- else }}
          configMap:
            name: {{ include "inferscale.fullname" . }}
          {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
