{{- if has "services" .Values.parts }}
{{- range list "inventory" "placement" "router" "renderer" "operations" "console" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "headend.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "headend.labels" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
