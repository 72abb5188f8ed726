{{- $name := include "sitrep.name" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "sitrep.labels" . | nindent 4 }}
spec:
  # One server may use a data folder at a time.
  replicas: 1
  serviceName: {{ $name }}
  # Otherwise a pod that wrong settings keep from starting would block the upgrade that corrects them.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sitrep.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sitrep.labels" . | nindent 8 }}
      annotations:
        # Settings are read at the start, so a change has to replace the pod.
        checksum/settings: {{ include "sitrep.settings" . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service's variables would begin with SITREP_, as the settings' do.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sitrep
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - { name: SITREP_CONFIG, value: /etc/sitrep/sitrep.toml }
            - { name: SITREP_PUBLIC_URL, value: {{ .Values.publicUrl | quote }} }
            - { name: SITREP_RETENTION_MAX_SIZE, value: {{ .Values.maxTelemetry | quote }} }
          {{- with .Values.secretName }}
          envFrom:
            - secretRef: { name: {{ . | quote }} }
          {{- end }}
          ports:
            - { name: http, containerPort: 3000 }
            - { name: otlp-grpc, containerPort: 4317 }
            - { name: otlp-http, containerPort: 4318 }
          # There is no liveness probe, as a migration at the start can be long, and a restart mends no full disk.
          readinessProbe:
            tcpSocket: { port: http }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: settings, mountPath: /etc/sitrep, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: {{ $name }} } }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.persistence.size | quote }} }
