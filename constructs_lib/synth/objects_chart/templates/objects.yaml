{{- /*
objects: each one as ready JSON text, because toYaml and toJson both alter some strings.
files:   for a marker in that text, the lines of the file that it stands for.
late:    for a marker in that text, the JSON of a value that only Terraform knows.
*/ -}}
{{- range $object := .Values.objects }}
{{- range $marker, $lines := $.Values.files }}
{{- if contains $marker $object }}
{{- $object = replace (printf "\"%s\"" $marker) (printf "%s\n" (join "\n" $lines) | toJson) $object }}
{{- end }}
{{- end }}
{{- range $marker, $json := $.Values.late }}
{{- $object = replace $marker $json $object }}
{{- end }}
---
{{ $object }}
{{- end }}
