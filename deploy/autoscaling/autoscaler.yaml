apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: dtrees
spec:
  cluster: dtrees
  minimum: 1  # a finished job's model lives on a worker
  maximum: 8
