# See app/desk.py.
apiVersion: v1
kind: Pod
metadata:
  name: desk
  namespace: default
  labels: {app: desk}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: desk
      image: example.com/render:1.0
      command: [python3, desk.py]
      readinessProbe:
        tcpSocket: {port: 8000}
        periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: desk
  namespace: default
spec:
  selector: {app: desk}
  ports: [{port: 80, targetPort: 8000}]
