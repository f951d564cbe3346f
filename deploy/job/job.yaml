apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dtrees-fit
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tls, secret: {secretName: dtrees-tls}}
      initContainers:
        - name: wait  # the command gives up on a scheduler sooner than a pod may take to start
          image: dtrees
          imagePullPolicy: IfNotPresent
          args: [python, -c, "import distributed; distributed.Client('tls://dtrees-fit-scheduler:8786', timeout=600).close()"]
          envFrom:
            - configMapRef: {name: dtrees-fit-tls}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
      containers:
        - name: job
          image: dtrees
          imagePullPolicy: IfNotPresent
          args:
            - dtrees
            - fit
            - $(DATA)
            - --target=$(TARGET)
            - --trees=$(TREES)
            - --seed=0
            - --set=checkpoint=$(CHECKPOINT)
            - --output=$(MODEL)
          env:
            - name: DASK_SCHEDULER_ADDRESS  # the operator would give tcp://
              value: tls://dtrees-fit-scheduler:8786
          envFrom:
            - configMapRef: {name: dtrees-fit-tls}
            - configMapRef: {name: dtrees-fit}
            - secretRef: {name: dtrees-storage}
          resources:  # this pod holds the model
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
  cluster:
    spec: {}  # that of ../cluster
