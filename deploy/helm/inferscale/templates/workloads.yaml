{{- if .Values.workloads }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
data:
  workloads.yaml: |
    {{- dict "workloads" .Values.workloads | toYaml | nindent 4 }}
{{- end }}
