# Never headless: KEDA would spread its calls over replicas that each keep their own history.
apiVersion: v1
kind: Service
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
spec:
  type: ClusterIP
  # KEDA reconnects after an error or an edit. Where no leader is elected, this brings it back to the same
  # replica, for the longest time that Kubernetes allows.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP:
      timeoutSeconds: 86400
  selector:
    {{- include "inferscale.selector" . | nindent 4 }}
    {{- if .Values.kubernetes }}
    # A standby takes this off its pod.
    {{ include "inferscale.leaderLabel" . }}: {{ .Release.Service }}
    {{- end }}
  ports:
    - name: grpc
      port: 6000
      targetPort: grpc
    - name: http
      port: 8080
      targetPort: http
