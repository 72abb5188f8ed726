{{- define "sitrep.name" -}}
{{- ternary .Release.Name (printf "%s-sitrep" .Release.Name) (contains "sitrep" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "sitrep.selector" -}}
app.kubernetes.io/name: sitrep
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sitrep.labels" -}}
{{ include "sitrep.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The watch comes last, so that `settings` can begin with keys outside any section. */}}
{{- define "sitrep.settings" -}}
{{ .Values.settings }}
{{- if .Values.watch.enabled }}

[[kubernetes]]
namespaces = {{ toJson .Values.watch.namespaces }}
{{- end }}
{{- end }}
