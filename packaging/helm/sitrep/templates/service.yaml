apiVersion: v1
kind: Service
metadata:
  name: {{ include "sitrep.name" . }}
  labels: {{- include "sitrep.labels" . | nindent 4 }}
spec:
  selector: {{- include "sitrep.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 3000, targetPort: http }
    - { name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: kubernetes.io/h2c }
    - { name: otlp-http, port: 4318, targetPort: otlp-http }
