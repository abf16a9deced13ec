{{- if and (has "services" .Values.parts) .Values.oidc }}
{{- $settings := deepCopy .Values.oidc }}
{{- if .Values.oidcSecrets.client }}
{{- $_ := set $settings "client_secret_file" "/etc/headend/oidc-client/client-secret" }}
{{- end }}
{{- if .Values.oidcSecrets.ca }}
{{- $_ := set $settings "ca_file" "/etc/headend/oidc-ca/ca.crt" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "headend.metadata" (list $ "oidc") | nindent 2 }}
data:
  oidc.yaml: {{ toYaml $settings | quote }}
{{- end }}
