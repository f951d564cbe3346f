# The pods wait for the Secret dtrees-tls, which ../certificates.sh makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml, network-policy.yaml, tls-settings.yaml]
