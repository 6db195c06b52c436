{{- if and .Values.kubernetes .Values.rbac.create (include "inferscale.hasPolicy" .) }}
{{- if or (include "inferscale.grants" (list . "patchPods")) (include "inferscale.grants" (list . "patchScaledObjects")) }}
{{- /* The name holds the release's namespace, since these objects live outside it. */}}
{{- $name := printf "%s.%s" (include "inferscale.fullname" .) .Release.Namespace }}
# A role can allow only every patch or none. This narrows inferscale's to its own annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "inferscale.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [pods], operations: [UPDATE]}
      - {apiGroups: [keda.sh], apiVersions: ["*"], resources: [scaledobjects], operations: [UPDATE]}
  matchConditions:
    - name: from-inferscale
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "inferscale.serviceAccount" . }}"
  variables:
    - name: allowed
      expression: >-
        request.resource.resource == "pods"
        ? ["controller.kubernetes.io/pod-deletion-cost"]
        : ["autoscaling.keda.sh/force-activation", "inferscale/kept-awake-by"]
    - {name: before, expression: dyn(oldObject.metadata)}
    - {name: after, expression: dyn(object.metadata)}
    - {name: annotationsBefore, expression: "variables.before.?annotations.orValue({})"}
    - {name: annotationsAfter, expression: "variables.after.?annotations.orValue({})"}
  validations:
    - expression: object.spec == oldObject.spec
      reason: Forbidden
      message: inferscale may change only its own annotations, and not the spec
    # The API server itself writes managedFields.
    - expression: >-
        [variables.before, variables.after].all(metadata, metadata.all(field,
        field in ["annotations", "managedFields"] || variables.before[?field] == variables.after[?field]))
      reason: Forbidden
      message: inferscale may change only its own annotations, and no other metadata
    - expression: >-
        [variables.annotationsBefore, variables.annotationsAfter].all(annotations, annotations.all(key,
        key in variables.allowed || variables.annotationsBefore[?key] == variables.annotationsAfter[?key]))
      reason: Forbidden
      message: inferscale may change only its own annotations, and no others
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "inferscale.labels" . | nindent 4 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- end }}
{{- end }}
