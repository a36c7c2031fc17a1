apiVersion: v1
kind: Service
metadata:
  name: asamblea
spec:
  selector:
    app.kubernetes.io/name: asamblea
  ports:
    - name: http
      port: 80
      targetPort: http
