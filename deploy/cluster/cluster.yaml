apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dtrees
spec:
  worker:
    replicas: 2
    spec:
      terminationGracePeriodSeconds: 300  # at most, to hand its data to the others
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}  # spilled blocks and shuffled rows
        - {name: tls, secret: {secretName: dtrees-tls}}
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
            - --no-dashboard
            - --dashboard-address=:8788  # which leaves /health and /metrics
          env:
            # Dask's limits are read from the pod's, so `resources` is the one place to change them.
            - name: POD_CPUS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            - name: POD_MEMORY
              valueFrom: {resourceFieldRef: {resource: limits.memory}}
            - name: CLUSTER_NAME
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['dask.org/cluster-name']"}}
            - name: DASK_SCHEDULER_ADDRESS  # the operator would give tcp://
              value: tls://$(CLUSTER_NAME)-scheduler:8786
          envFrom:
            - configMapRef: {name: dtrees-tls}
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
          lifecycle:
            preStop:  # the operator has no certificate to retire it with
              exec:
                command:
                  - python
                  - -c
                  - |
                    import os, distributed
                    with distributed.Client(timeout=10) as client:
                        client.retire_workers(names=[os.environ["DASK_WORKER_NAME"]])
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tls, secret: {secretName: dtrees-tls}}
      containers:
        - name: scheduler
          image: dtrees
          imagePullPolicy: IfNotPresent
          args:
            - dask
            - scheduler
            - --dashboard-address=127.0.0.1:8787  # it has no login, so only port-forward reaches it
            - --preload=/opt/dtrees/operator_api.py
            - --operator-address=:8788
          envFrom:
            - configMapRef: {name: dtrees-tls}
            # Dask lists Parquet files as it builds their graph here.
            - secretRef: {name: dtrees-storage, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-operator, containerPort: 8788}
          readinessProbe:
            httpGet: {path: /health, port: http-operator}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 30
          livenessProbe:  # patient, since a restart loses every job
            httpGet: {path: /health, port: http-operator}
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
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dtrees
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        # The operator looks for its API under this name.
        - {name: http-dashboard, port: 8788, targetPort: http-operator}
