# Mutual TLS, for every pod that mounts the Secret dtrees-tls at /etc/dask-tls.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dtrees-tls
data:
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME: tls
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /etc/dask-tls/ca.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /etc/dask-tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /etc/dask-tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /etc/dask-tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /etc/dask-tls/tls.key
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /etc/dask-tls/tls.crt
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /etc/dask-tls/tls.key
