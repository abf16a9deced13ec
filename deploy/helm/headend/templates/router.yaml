{{- /* A Service sends calls to every ready pod, and only the placement that leads can answer them. */}}
{{- if has "services" .Values.parts }}
{{- $component := list $ "router" }}
{{- range until (int .Values.placement.replicas) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Values.name }}-placement-{{ . }}
  labels: {{- include "headend.labels" (list $ "placement") | nindent 4 }}
spec:
  selector:
    statefulset.kubernetes.io/pod-name: {{ $.Values.name }}-placement-{{ . }}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
    - {name: web, port: 7480, targetPort: web}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "headend.metadata" $component | nindent 2 }}
data:
  haproxy.cfg: | {{- include "headend.haproxy" $ | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "headend.metadata" $component | nindent 2 }}
spec:
  replicas: {{ .Values.router.replicas }}
  {{- include "headend.rollingUpdate" $ | nindent 2 }}
  selector:
    matchLabels: {{- include "headend.labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "headend.labels" $component | nindent 8 }}
      annotations:
        checksum/config: {{ include "headend.haproxy" $ | sha256sum | quote }}
    spec:
      {{- include "headend.pod" $component | nindent 6 }}
      containers:
        - name: router
          image: {{ quote .Values.router.image }}
          {{- include "headend.confinement" $ | nindent 10 }}
          command: [haproxy, -W, -db, -f, /etc/haproxy/haproxy.cfg]
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: health, containerPort: 7490}
          livenessProbe:
            tcpSocket: {port: health}
          {{- /* So a release is ready only once a placement leads. A change of leader is too short to fail it. */}}
          readinessProbe:
            httpGet: {port: health, path: /healthz}
            initialDelaySeconds: 3
            periodSeconds: 2
            failureThreshold: 30
          {{- include "headend.lastCalls" $ | nindent 10 }}
          resources: {{ toJson .Values.router.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/haproxy}
      volumes:
        - {name: config, configMap: {name: {{ .Values.name }}-router}}
{{- end }}
