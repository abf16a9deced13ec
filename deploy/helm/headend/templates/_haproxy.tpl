{{- define "headend.haproxy" -}}
{{- $replicas := until (int .Values.placement.replicas) -}}
global
    maxconn 4096

defaults
    mode tcp
    timeout connect 2s
    timeout check 5s
    timeout client 1h
    timeout server 1h
    # A replica that is stopping refuses connections before its check fails.
    retries 10
    option redispatch 1

listen placement
    bind :7400
    # TLS passes through. The check sends no secret and reads only a status, so it verifies no certificate.
    option httpchk GET /healthz
    default-server port 7480 check-ssl verify none inter 500ms rise 1 fall 2
    {{- range $replicas }}
    server placement-{{ . }} {{ $.Values.name }}-placement-{{ . }}:7400 check on-marked-down shutdown-sessions on-marked-up shutdown-backup-sessions
    {{- end }}
    # While none leads, a standby tells callers so, and they wait. A closed connection would look like a fault of TLS.
    option allbackups
    {{- range $replicas }}
    server standby-{{ . }} {{ $.Values.name }}-placement-{{ . }}:7400 backup
    {{- end }}

frontend health
    mode http
    bind :7490
    monitor-uri /healthz
    {{- range $replicas }}
    acl leader srv_is_up(placement/placement-{{ . }})
    {{- end }}
    monitor fail unless leader
{{- end }}
