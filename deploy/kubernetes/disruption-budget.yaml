apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: asamblea
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: asamblea
