{{- if has "migration" .Values.parts }}
{{- $component := list $ "migration" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "headend.metadata" $component | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "headend.labels" $component | nindent 8 }}
    spec:
      {{- include "headend.pod" $component | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "headend.container" $ | nindent 10 }}
          args: [migrate, {{ print "--kafka=" (include "headend.kafka" $) | quote }}]
          env:
            {{- include "headend.env" .Values.env | indent 12 }}
            {{- include "headend.secretEnv" (list "HEADEND_DATABASE" .Values.secrets.main "database") | indent 12 }}
      {{- with .Values.secrets.files }}
          volumeMounts:
            - {name: files, mountPath: /etc/headend/files}
      volumes:
        - {name: files, secret: {secretName: {{ quote . }}}}
      {{- end }}
{{- end }}
