{{- /* Hands back what Helm was given. base64 keeps this template from altering it. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  text: {{ .Values.text | b64enc | quote }}
  number: {{ .Values.number | toJson | quote }}
  all: {{ .Values | toJson | b64enc | quote }}
