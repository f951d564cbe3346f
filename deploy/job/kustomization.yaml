# One fit on a cluster of its own, which the operator removes afterwards.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cluster, job.yaml]
configMapGenerator:
  - name: dtrees-fit
    options: {disableNameSuffixHash: true}
    literals:
      - DATA=s3://example/flights/
      - TARGET=late
      - TREES=100
      - CHECKPOINT=s3://example/checkpoints
      - MODEL=s3://example/late.dtrees
patches:
  - target: {kind: DaskCluster}
    patch: |
      - {op: add, path: /metadata/annotations, value: {config.kubernetes.io/local-config: "true"}}
      - {op: replace, path: /spec/scheduler/service/selector/dask.org~1cluster-name, value: dtrees-fit}
      - {op: replace, path: /spec/scheduler/spec/containers/0/envFrom/0/configMapRef/name, value: dtrees-fit-tls}
      - {op: replace, path: /spec/worker/spec/containers/0/envFrom/0/configMapRef/name, value: dtrees-fit-tls}
  # Names of their own, so that deleting the job takes nothing from a cluster beside it.
  - target: {kind: ConfigMap, name: dtrees-tls}
    patch: |
      - {op: replace, path: /metadata/name, value: dtrees-fit-tls}
  - target: {kind: NetworkPolicy}
    patch: |
      - {op: replace, path: /metadata/name, value: dtrees-fit}
      - {op: replace, path: /spec/podSelector/matchLabels/dask.org~1cluster-name, value: dtrees-fit}
      - {op: replace, path: /spec/ingress/0/from/0/podSelector/matchLabels/dask.org~1cluster-name, value: dtrees-fit}
replacements:
  - source: {kind: DaskCluster, fieldPath: spec}
    targets:
      - select: {kind: DaskJob}
        fieldPaths: [spec.cluster.spec]
