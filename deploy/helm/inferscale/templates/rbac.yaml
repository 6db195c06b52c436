{{- if and .Values.kubernetes .Values.rbac.create }}
{{- /* The name holds the release's namespace, since these objects live outside it. */}}
{{- $name := printf "%s:%s" .Release.Namespace (include "inferscale.fullname" .) }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.rbac.namespaces) }}
{{- range $namespace := default (list "") .Values.rbac.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "inferscale.labels" $ | nindent 4 }}
rules:
  {{- include "inferscale.rules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "inferscale.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "inferscale.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
