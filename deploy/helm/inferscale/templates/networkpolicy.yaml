{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "inferscale.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 6000
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.networkPolicy.kedaNamespace | quote }}
          {{- with .Values.networkPolicy.kedaPodLabels }}
          podSelector:
            matchLabels:
              {{- toYaml . | nindent 14 }}
          {{- end }}
        {{- with .Values.networkPolicy.grpcFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with .Values.networkPolicy.httpFrom }}
    - ports:
        - port: 8080
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
