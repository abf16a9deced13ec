{{/* Each template takes (list $ COMPONENT), unless it takes only $. */}}

{{- define "headend.labels" -}}
app.kubernetes.io/name: headend
app.kubernetes.io/instance: {{ (first .).Values.name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "headend.metadata" -}}
name: {{ (first .).Values.name }}-{{ last . }}
labels: {{- include "headend.labels" . | nindent 2 }}
{{- end }}

{{- define "headend.pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
{{- /* The links would be variables that begin with HEADEND_. */}}
enableServiceLinks: false
{{- /* 5 s for the endpoints to drop the pod, and 30 s for the process. */}}
terminationGracePeriodSeconds: 40
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "headend.labels" . | nindent 8 }}
{{- end }}

{{- define "headend.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "headend.container" -}}
image: {{ required "set image to the one that you built from deploy/Dockerfile" .Values.image | quote }}
{{ include "headend.confinement" . }}
{{- end }}

{{- define "headend.lastCalls" -}}
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- end }}

{{- define "headend.rollingUpdate" -}}
minReadySeconds: 10
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
{{- end }}

{{/* Takes a map. Kubernetes would expand $(NAME) in a value, and turn $$ into $. */}}
{{- define "headend.env" -}}
{{- range $name, $value := . }}
- name: {{ quote $name }}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "headend.secretEnv" }}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}}
{{- end }}

{{- define "headend.kafka" -}}
{{ required "set kafka to the brokers, as HOST:PORT" .Values.kafka }}
{{- end }}

{{- define "headend.links" -}}
- --server={{ .Values.name }}-inventory:7400
- --placement={{ .Values.name }}-placement:7400
- --renderer={{ .Values.name }}-renderer:7400
- --operations={{ .Values.name }}-operations:7400
{{- end }}
