{{/* Short enough to take the suffix -gpu-agent and still be a DNS label. */}}
{{- define "inferscale.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-inferscale" .Release.Name) (contains "inferscale" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "inferscale.host" -}}
{{ include "inferscale.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "inferscale.selector" -}}
app.kubernetes.io/name: inferscale
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "inferscale.agentSelector" -}}
app.kubernetes.io/name: inferscale-gpu-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "inferscale.provenance" -}}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._" }}
{{- end -}}

{{- define "inferscale.labels" -}}
{{ include "inferscale.selector" . }}
{{ include "inferscale.provenance" . }}
{{- end -}}

{{- define "inferscale.metadata" -}}
name: {{ include "inferscale.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "inferscale.labels" . | nindent 2 }}
{{- end -}}

{{- define "inferscale.agentMetadata" -}}
name: {{ include "inferscale.fullname" . }}-gpu-agent
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "inferscale.agentSelector" . | nindent 2 }}
  {{- include "inferscale.provenance" . | nindent 2 }}
{{- end -}}

{{/* Takes (list image chart). A values file turns a tag of digits into a float. */}}
{{- define "inferscale.image" -}}
{{- $image := first . -}}
{{- $tag := default (last .).AppVersion $image.tag -}}
{{- printf "%s:%v" $image.repository (ternary $tag (int64 $tag) (kindIs "string" $tag)) | quote -}}
{{- end -}}

{{- define "inferscale.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ default (include "inferscale.fullname" .) .Values.serviceAccount.name }}
{{- else -}}
{{ required "serviceAccount.create is false: set serviceAccount.name to an existing ServiceAccount" .Values.serviceAccount.name }}
{{- end -}}
{{- end -}}

{{/* The Secret that holds the server's certificate, or nothing when TLS is off. */}}
{{- define "inferscale.tlsSecret" -}}
{{- if .Values.tls.secretName -}}
{{ .Values.tls.secretName }}
{{- else if .Values.tls.certManager.issuerRef.name -}}
{{ include "inferscale.fullname" . }}-tls
{{- end -}}
{{- end -}}

{{/* Not empty if the chart may install an admission policy. Kubernetes has them from 1.30 on. */}}
{{- define "inferscale.hasPolicy" -}}
{{- $isAllowed := ne (toString .Values.rbac.admissionPolicy) "false" -}}
{{- if and $isAllowed (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}yes{{ end -}}
{{- end -}}

{{/* Takes (list . name), where name is a value under rbac. Not empty if that right is granted. */}}
{{- define "inferscale.grants" -}}
{{- $choice := index (first .).Values.rbac (last .) | toString -}}
{{- if or (eq $choice "true") (and (ne $choice "false") (include "inferscale.hasPolicy" (first .))) }}yes{{ end -}}
{{- end -}}

{{/* Not empty if the replicas elect a leader. Whether roles of the user's own allow that shows only at run time. */}}
{{- define "inferscale.elects" -}}
{{- $mayBeGranted := and (not .Values.rbac.create) (ne (toString .Values.rbac.patchOwnPods) "false") -}}
{{- if and .Values.kubernetes (or $mayBeGranted (include "inferscale.grants" (list . "patchOwnPods"))) }}yes{{ end -}}
{{- end -}}

{{/*
The label that the Service selects, and that a standby takes off its pod. It is one that the pods of every
version of this chart start with: a new one would empty the Service from an upgrade until a new pod is ready.
*/}}
{{- define "inferscale.leaderLabel" -}}
app.kubernetes.io/managed-by
{{- end -}}

{{- define "inferscale.rules" -}}
- apiGroups: [keda.sh]
  resources: [scaledobjects, scaledjobs]
  verbs: [list, watch]
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch{{ if include "inferscale.grants" (list . "patchPods") }}, patch{{ end }}]
{{- if include "inferscale.grants" (list . "patchScaledObjects") }}
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [patch]
{{- end }}
- apiGroups: [keda.sh]
  resources: [triggerauthentications, clustertriggerauthentications]
  verbs: [get]
{{- if .Values.rbac.readSecrets }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
  {{- with .Values.rbac.secretNames }}
  resourceNames: {{ toJson . }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.writeEvents }}
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- end }}
{{- if .Values.rbac.readKedaTriggers }}
- apiGroups: [external.metrics.k8s.io]
  resources: ["*"]
  verbs: [list]
- apiGroups: [""]
  resources: [events]
  verbs: [list]
{{- end }}
{{- end -}}

{{- define "inferscale.stateName" -}}
{{ include "inferscale.fullname" . }}-state
{{- end }}
