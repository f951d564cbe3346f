apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dtrees
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dtrees}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dtrees}
        - podSelector:  # notebooks in this namespace
            matchLabels: {dtrees-client: "true"}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
