apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: asamblea
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: asamblea
  minReplicas: 3
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 60 # two of three replicas can then carry the load
