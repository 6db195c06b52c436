# Never headless: KEDA would spread its calls over replicas that each keep their own history.
apiVersion: v1
kind: Service
metadata:
  {{- include "inferscale.metadata" . | nindent 2 }}
spec:
  type: ClusterIP
  selector:
    {{- include "inferscale.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 6000
      targetPort: grpc
    - name: http
      port: 8080
      targetPort: http
