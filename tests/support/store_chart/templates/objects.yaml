{apiVersion: v1, kind: Service, metadata: {name: store}, spec: {ports: [{port: {{ .Values.port }}}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: store}, stringData: {password: {{ .Values.password }}}}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
{{- end }}
