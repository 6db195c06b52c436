{{- if and .Values.kubernetes .Values.rbac.create }}
# What inferscale does in its own namespace, which rbac.namespaces need not list.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create]
  # The saved state has 256 parts.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ range until 256 }}{{ printf "%s-%02x" (include "inferscale.stateName" $) . }}, {{ end }}]
    verbs: [patch, delete]
  {{- if include "inferscale.elects" . }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "inferscale.fullname" . | quote }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "inferscale.fullname" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "inferscale.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
