{{- if has "services" .Values.parts }}
{{- if not (or .Values.operations.storeClaim .Values.operations.storesSecret) }}
{{- fail "set operations.storeClaim or operations.storesSecret: blobs in a pod's own folder would be lost with the pod" }}
{{- end }}
{{- range $service := list "inventory" "placement" "renderer" "operations" "console" }}
{{- $own := get $.Values $service }}
{{- $component := list $ $service }}
{{- $files := and (ne $service "console") $.Values.secrets.files }}
{{- $oidcClient := and $.Values.oidc (eq $service "console") $.Values.oidcSecrets.client }}
{{- $oidcCa := and $.Values.oidc $.Values.oidcSecrets.ca }}
{{- $keys := and (has $service (list "inventory" "renderer" "operations")) $.Values.secrets.keys }}
---
apiVersion: apps/v1
{{- /* The router needs a lasting address for each placement. */}}
kind: {{ eq $service "placement" | ternary "StatefulSet" "Deployment" }}
metadata: {{- include "headend.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  {{- if eq $service "placement" }}
  serviceName: {{ $.Values.name }}-placement-pods
  podManagementPolicy: Parallel
  minReadySeconds: 10
  {{- else }}
  {{- include "headend.rollingUpdate" $ | nindent 2 }}
  {{- end }}
  selector:
    matchLabels: {{- include "headend.labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "headend.labels" $component | nindent 8 }}
        {{- with $own.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $.Values.oidc }}
      {{- /* The file is read at start, so a change of roles must replace the pods. */}}
      annotations: {checksum/oidc: {{ toJson . | sha256sum | quote }}}
      {{- end }}
    spec:
      {{- include "headend.pod" $component | nindent 6 }}
      {{- with $own.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      containers:
        - name: {{ $service }}
          {{- include "headend.container" $ | nindent 10 }}
          args:
            - serve
            - {{ $service }}
            - --http=0.0.0.0:7480
            - --tls-cert=/etc/headend/tls/tls.crt
            - --tls-key=/etc/headend/tls/tls.key
            {{- if ne $service "console" }}
            - --listen=0.0.0.0:7400
            - {{ print "--kafka=" (include "headend.kafka" $) | quote }}
            {{- end }}
            {{- if ne $service "inventory" }}
            {{- include "headend.links" $ | nindent 12 }}
            - --server-tls-ca=/etc/headend/tls/ca.crt
            {{- end }}
            {{- if eq $service "operations" }}
            - {{ print "--public-url=" ($own.publicUrl | default (printf "https://%s-operations:7480" $.Values.name)) | quote }}
            {{- end }}
            {{- if $keys }}
            - --key-file=/etc/headend/keys/headend.keys
            {{- end }}
            {{- if $own.storesSecret }}
            - --stores=/etc/headend/stores/stores.yaml
            {{- end }}
            {{- if $own.transformsConfigMap }}
            - --transforms=/etc/headend/transforms/transforms.yaml
            {{- end }}
            {{- with $own.hosts }}
            - {{ print "--allowed-hosts=" (join "," .) | quote }}
            {{- end }}
            {{- if $own.tokenSecret }}
            - --server-token-file=/etc/headend/token/token
            {{- end }}
            {{- if $.Values.oidc }}
            - --oidc=/etc/headend/oidc/oidc.yaml
            {{- end }}
          env:
            {{- include "headend.env" (mergeOverwrite (dict "HEADEND_LOG_FORMAT" "json") $.Values.env $own.env) | indent 12 }}
            {{- if ne $service "console" }}
            {{- include "headend.secretEnv" (list "HEADEND_ADMIN_TOKEN" $.Values.secrets.main "admin-token") | indent 12 }}
            {{- end }}
            {{- if has $service (list "inventory" "operations") }}
            {{- include "headend.secretEnv" (list "HEADEND_DATABASE" $.Values.secrets.main "database") | indent 12 }}
            {{- end }}
          ports:
            - {name: web, containerPort: 7480}
            {{- if ne $service "console" }}
            - {name: grpc, containerPort: 7400}
            {{- end }}
          startupProbe:
            httpGet: {scheme: HTTPS, port: web, path: /livez}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: web, path: /livez}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            {{- /* A standby never passes /healthz, and a roll-out would wait for it for ever. The router asks that. */}}
            httpGet: {scheme: HTTPS, port: web, path: {{ eq $service "placement" | ternary "/livez" "/healthz" }}}
            periodSeconds: 3
            timeoutSeconds: 5
          {{- include "headend.lastCalls" $ | nindent 10 }}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/headend/tls}
            {{- if $keys }}
            - {name: keys, mountPath: /etc/headend/keys}
            {{- end }}
            {{- if $files }}
            - {name: files, mountPath: /etc/headend/files}
            {{- end }}
            {{- if eq $service "operations" }}
            {{- /* Without a claim, a blob that was written here would be lost with the pod. */}}
            - {name: store, mountPath: /data/store, readOnly: {{ not $own.storeClaim }}}
            {{- end }}
            {{- if $own.storesSecret }}
            - {name: stores, mountPath: /etc/headend/stores}
            {{- end }}
            {{- if $own.transformsConfigMap }}
            - {name: transforms, mountPath: /etc/headend/transforms}
            {{- end }}
            {{- if $own.tokenSecret }}
            - {name: token, mountPath: /etc/headend/token}
            {{- end }}
            {{- if $.Values.oidc }}
            - {name: oidc, mountPath: /etc/headend/oidc}
            {{- end }}
            {{- if $oidcClient }}
            - {name: oidc-client, mountPath: /etc/headend/oidc-client}
            {{- end }}
            {{- if $oidcCa }}
            - {name: oidc-ca, mountPath: /etc/headend/oidc-ca}
            {{- end }}
      volumes:
        {{- if $.Values.oidc }}
        - {name: oidc, configMap: {name: {{ $.Values.name }}-oidc}}
        {{- end }}
        {{- with $oidcClient }}
        - {name: oidc-client, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $oidcCa }}
        - {name: oidc-ca, secret: {secretName: {{ quote . }}}}
        {{- end }}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: {{ quote $.Values.secrets.tls }}}}
        {{- with $keys }}
        - {name: keys, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $files }}
        - {name: files, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if $own.storeClaim }}
        - {name: store, persistentVolumeClaim: {claimName: {{ quote $own.storeClaim }}}}
        {{- else if eq $service "operations" }}
        - {name: store, emptyDir: {}}
        {{- end }}
        {{- with $own.transformsConfigMap }}
        - {name: transforms, configMap: {name: {{ quote . }}}}
        {{- end }}
        {{- with $own.storesSecret }}
        - {name: stores, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $own.tokenSecret }}
        - {name: token, secret: {secretName: {{ quote . }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "headend.metadata" $component | nindent 2 }}
  annotations: {{ toJson $own.service.annotations }}
spec:
  type: {{ $own.service.type }}
  selector: {{- include "headend.labels" (list $ (eq $service "placement" | ternary "router" $service)) | nindent 4 }}
  ports:
    {{- if ne $service "console" }}
    - {name: grpc, port: 7400, targetPort: grpc}
    {{- end }}
    {{- if has $service (list "operations" "console") }}
    - {name: web, port: 7480, targetPort: web}
    {{- end }}
---
# Its name gives Prometheus the address of every pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Values.name }}-{{ $service }}-pods
  labels: {{- include "headend.labels" $component | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "headend.labels" $component | nindent 4 }}
  ports:
    - {name: web, port: 7480, targetPort: web}
{{- end }}
{{- end }}
