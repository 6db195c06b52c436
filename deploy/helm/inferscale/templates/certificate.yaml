{{- if .Values.tls.certManager.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "inferscale.tlsSecret" . | quote }}
  issuerRef:
    {{- toYaml .Values.tls.certManager.issuerRef | nindent 4 }}
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  usages: [digital signature, server auth, client auth]
  dnsNames:
    - {{ include "inferscale.host" . }}
    - {{ include "inferscale.host" . }}.cluster.local
    - {{ include "inferscale.fullname" . }}.{{ .Release.Namespace }}
    # For explain and check through kubectl port-forward.
    - localhost
  ipAddresses: [127.0.0.1]
{{- end }}
