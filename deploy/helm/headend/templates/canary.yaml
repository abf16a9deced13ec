{{- define "headend.client" -}}
{{ include "headend.container" (first .) }}
args:
  {{- range last . }}
  - {{ quote . }}
  {{- end }}
  {{- include "headend.links" (first .) | nindent 2 }}
  - --tls-ca=/etc/headend/tls/ca.crt
{{- end }}

{{- if has "canary" .Values.parts }}
{{- $component := list $ "canary" }}
{{- $token := include "headend.secretEnv" (list "HEADEND_TOKEN" .Values.secrets.main "admin-token") }}
{{- $request := dict "storageAccountName" .Values.canaryStore "containerName" "headend-canary" | toJson }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "headend.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  backoffLimit: 5
  activeDeadlineSeconds: 540
  template:
    metadata:
      labels: {{- include "headend.labels" $component | nindent 8 }}
    spec:
      {{- include "headend.pod" $component | nindent 6 }}
      restartPolicy: Never
      initContainers:
        - name: status
          {{- include "headend.client" (list $ (list "status")) | nindent 10 }}
          env: {{- $token | indent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/headend/tls}
        {{- range $index, $name := keys .Values.webhooks | sortAlpha }}
        {{- $hook := get $.Values.webhooks $name }}
        {{- $schema := print "--schema=" ($hook.schema | default "cloud-events") }}
        - name: webhook-{{ $index }}
          {{- include "headend.client" (list $ (list "webhook" "create" $name "--replace" $schema "--secret-file=/etc/headend/webhook/secret")) | nindent 10 }}
          env:
            {{- $token | indent 12 }}
            {{- include "headend.secretEnv" (list "HEADEND_WEBHOOK_URL" $hook.secret "url") | indent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/headend/tls}
            - {name: webhook-{{ $index }}, mountPath: /etc/headend/webhook}
        {{- end }}
      containers:
        - name: canary
          {{- include "headend.client" (list $ (list "op" "submit" "--wait" "--source=canary" "blob.container.create" $request)) | nindent 10 }}
          env: {{- $token | indent 12 }}
          volumeMounts:
            - {name: tls, mountPath: /etc/headend/tls}
      volumes:
        - {name: tls, secret: {secretName: {{ quote .Values.secrets.tls }}, items: [{key: ca.crt, path: ca.crt}]}}
        {{- range $index, $name := keys .Values.webhooks | sortAlpha }}
        - {name: webhook-{{ $index }}, secret: {secretName: {{ (get $.Values.webhooks $name).secret | quote }}}}
        {{- end }}
{{- end }}
