apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sitrep.name" . }}
  labels: {{- include "sitrep.labels" . | nindent 4 }}
data:
  sitrep.toml: {{ include "sitrep.settings" . | quote }}
