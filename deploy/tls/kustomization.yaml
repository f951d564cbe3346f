# Mutual TLS, from a Secret named dtrees-tls with ca.crt, tls.crt and tls.key.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cluster]
configMapGenerator:
  - name: dtrees-tls
    options: {disableNameSuffixHash: true}
    literals:
      - DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
      - DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
      - DASK_DISTRIBUTED__COMM__TLS__CA_FILE=/etc/dask-tls/ca.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT=/etc/dask-tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY=/etc/dask-tls/tls.key
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT=/etc/dask-tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY=/etc/dask-tls/tls.key
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT=/etc/dask-tls/tls.crt
      - DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY=/etc/dask-tls/tls.key
patches:
  - target: {kind: DaskCluster}
    patch: |
      - op: add
        path: /spec/scheduler/spec/volumes/-
        value: {name: tls, secret: {secretName: dtrees-tls}}
      - op: add
        path: /spec/scheduler/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/dask-tls, readOnly: true}
      - op: add
        path: /spec/scheduler/spec/containers/0/envFrom/-
        value: {configMapRef: {name: dtrees-tls}}
      - op: add
        path: /spec/worker/spec/volumes/-
        value: {name: tls, secret: {secretName: dtrees-tls}}
      - op: add
        path: /spec/worker/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/dask-tls, readOnly: true}
      - op: add
        path: /spec/worker/spec/containers/0/envFrom/-
        value: {configMapRef: {name: dtrees-tls}}
      # Without its HTTP API, which would take orders from anyone.
      - {op: remove, path: /spec/scheduler/spec/containers/0/env}
      - op: add
        path: /spec/worker/spec/containers/0/args/-
        value: tls://dtrees-scheduler:8786
