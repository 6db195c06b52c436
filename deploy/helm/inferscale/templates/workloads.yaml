{{- range .Values.workloads }}
{{- if .env }}
{{- fail "an entry of workloads has env, which a ConfigMap would expose: use workloadsSecret" }}
{{- end }}
{{- end }}
{{- if .Values.workloads }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
data:
  workloads.yaml: |
    {{- dict "workloads" .Values.workloads | toYaml | nindent 4 }}
{{- end }}
