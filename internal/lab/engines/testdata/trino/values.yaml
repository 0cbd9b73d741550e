server:
  workers: 2
  autoscaling: {enabled: false}
service:
  port: 8080
worker:
  terminationGracePeriodSeconds: 30
  lifecycle: {}
  annotations: {}
  additionalConfigFiles: {}
