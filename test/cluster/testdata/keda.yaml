# Replaces config/default/kustomization.yaml in KEDA's source. It leaves out the admission webhooks,
# which are not built, and uses the image of images.sh.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
transformers: [kustomize-config/metadataLabelTransformer.yaml]
resources: [../crd, ../general, ../rbac, ../manager, ../metrics-server, ../service_account]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: "localhost/keda:test"}
      - {op: replace, path: /spec/template/spec/containers/0/imagePullPolicy, value: Never}
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: AWS_EC2_METADATA_DISABLED, value: "true"}}
  - target: {kind: Deployment, name: keda-operator}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-webhook-patching=false}
