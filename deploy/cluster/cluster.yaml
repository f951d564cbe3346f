apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dtrees
spec:
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}  # spilled blocks and shuffled rows
      containers:
        - name: worker
          image: dtrees
          imagePullPolicy: IfNotPresent
          args:
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=$(POD_CPUS)
            - --memory-limit=$(POD_MEMORY)
            - --dashboard-address=:8788
          # Dask's limits are read from the pod's, so `resources` is the one place to change them.
          env:
            - name: POD_CPUS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - name: POD_MEMORY
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
          envFrom:
            - secretRef: {name: dtrees-storage, optional: true}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "2", memory: 8Gi}
          ports:
            - {name: http-dashboard, containerPort: 8788}
          startupProbe:
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:  # patient, since reading a partition can hold the interpreter
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}
      containers:
        - name: scheduler
          image: dtrees
          imagePullPolicy: IfNotPresent
          args: [dask, scheduler]
          env:
            # The operator retires and counts workers through this API.
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: >-
                ["distributed.http.scheduler.prometheus", "distributed.http.scheduler.info",
                "distributed.http.scheduler.json", "distributed.http.scheduler.api",
                "distributed.http.health", "distributed.http.statics"]
          envFrom:  # Dask lists Parquet files as it builds their graph here
            - secretRef: {name: dtrees-storage, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 30
          livenessProbe:  # patient, since a restart loses every job
            httpGet: {path: /health, port: http-dashboard}
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
    service:
      type: ClusterIP  # whoever reaches a scheduler can run code on it
      selector:
        dask.org/cluster-name: dtrees
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
