# The ScaledObject of someone who has yet to move to inferscale: KEDA's own trigger, on KEDA's defaults.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: render
spec:
  scaleTargetRef:
    name: render
  triggers:
    - type: redis
      metadata:
        address: redis.default.svc:6379
        listName: images
