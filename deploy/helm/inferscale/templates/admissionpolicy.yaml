{{- if and .Values.kubernetes .Values.rbac.create (include "inferscale.hasPolicy" .) }}
{{- if or (include "inferscale.grants" (list . "patchPods")) (include "inferscale.grants" (list . "patchScaledObjects")) (include "inferscale.elects" .) }}
{{- /* The name holds the release's namespace, since these objects live outside it. */}}
{{- $name := printf "%s.%s" (include "inferscale.fullname" .) .Release.Namespace }}
# A role can allow only every patch or none. This narrows inferscale's to its own annotations, and to
# the Service's label on its own pods.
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
    - {name: labelsBefore, expression: "variables.before.?labels.orValue({})"}
    - {name: labelsAfter, expression: "variables.after.?labels.orValue({})"}
    - name: isOwnPod
      expression: >-
        request.resource.resource == "pods" && request.namespace == {{ .Release.Namespace | quote }}
        {{- range $key, $value := include "inferscale.selector" . | fromYaml }}
        && variables.labelsBefore[?{{ quote $key }}].orValue("") == {{ quote $value }}
        {{- end }}
  validations:
    - expression: object.spec == oldObject.spec
      reason: Forbidden
      message: inferscale may change only its own annotations, and not the spec
    # The API server itself writes managedFields.
    - expression: >-
        [variables.before, variables.after].all(metadata, metadata.all(field,
        field in ["annotations", "labels", "managedFields"] || variables.before[?field] == variables.after[?field]))
      reason: Forbidden
      message: inferscale may change only its own annotations, and no other metadata
    - expression: >-
        [variables.labelsBefore, variables.labelsAfter].all(labels, labels.all(key,
        variables.isOwnPod && key == {{ include "inferscale.leaderLabel" . | quote }}
        || variables.labelsBefore[?key] == variables.labelsAfter[?key]))
      reason: Forbidden
      message: inferscale may change only its own annotations, and no label but the Service's on its own pods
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
