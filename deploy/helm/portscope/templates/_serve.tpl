{{- define "portscope.serveContainer" -}}
# Serves that report, on the node's own IP. No root, no capability, no right in the API.
- name: serve
  image: {{ include "portscope.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  args:
    - serve
    - /run/portscope/report.json
    - --web.listen-address=[$(HOST_IP)]:{{ .Values.port }}
    {{- if include "portscope.bearerTokenSecret" . }}
    - --web.bearer-token-file=/etc/portscope/scrape/token
    {{- end }}
    {{- if .Values.tls.secretName }}
    - --web.config.file=/etc/portscope/web/web.yaml
    {{- end }}
    {{- if .Values.enableReports }}
    - --web.enable-reports
    {{- end }}
    {{- range .Values.serve.extraArgs }}
    - {{ quote . }}
    {{- end }}
  env:
    - name: HOST_IP
      valueFrom:
        fieldRef: { fieldPath: status.hostIP }
  ports:
    - { name: metrics, containerPort: {{ .Values.port }}, protocol: TCP }
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    # A user of its own: with hostPID it could signal and read any process that shared a common one, such as 65532.
    runAsUser: 10710
    runAsNonRoot: true
    capabilities:
      drop: [ALL]
  startupProbe:
    tcpSocket: { port: metrics }
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 120
  readinessProbe:
    httpGet: {{ include "portscope.probe" (list . "/readyz") }}
    periodSeconds: 10
    timeoutSeconds: 5
  livenessProbe:
    tcpSocket: { port: metrics }
    periodSeconds: 30
    timeoutSeconds: 10
    failureThreshold: 5
  resources:
    {{- toYaml .Values.serve.resources | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - { name: report, mountPath: /run/portscope, readOnly: true }
    {{- if include "portscope.bearerTokenSecret" . }}
    - { name: scrape, mountPath: /etc/portscope/scrape, readOnly: true }
    {{- end }}
    {{- if .Values.tls.secretName }}
    - { name: web, mountPath: /etc/portscope/web, readOnly: true }
    {{- end }}
{{- end }}

{{/* Takes a list: the root and a path. */}}
{{- define "portscope.probe" -}}
{{- $values := (first .).Values -}}
{ path: {{ last . }}, port: {{ $values.port }}{{ if $values.tls.secretName }}, scheme: HTTPS{{ end }} }
{{- end }}
