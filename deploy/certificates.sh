#!/bin/sh
# Usage: sh deploy/certificates.sh [FOLDER]
# Makes the Secret dtrees-tls in kubectl's current namespace, unless it is there.
# FOLDER gets a copy, and a dask.yaml that names it, for a client outside the cluster.
set -eu
umask 077

existing=$(kubectl get secret dtrees-tls --ignore-not-found --output=name)
if [ -z "$existing" ]; then
    keys=$(mktemp -d)
    trap 'rm -r "$keys"' EXIT
    trap 'exit 1' HUP INT TERM
    # The certificate is the only one that the pods trust, and it can sign no other.
    cat > "$keys/request" <<END
[req]
prompt = no
distinguished_name = name
x509_extensions = extensions
[name]
CN = dtrees
[extensions]
basicConstraints = critical, CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
subjectKeyIdentifier = hash
END
    openssl req -x509 -sha256 -newkey rsa:3072 -nodes -days 365 -config "$keys/request" \
        -keyout "$keys/tls.key" -out "$keys/tls.crt" 2> "$keys/log" || { cat "$keys/log" >&2; exit 1; }
    kubectl create secret generic dtrees-tls \
        --from-file="$keys/tls.key" --from-file="$keys/tls.crt" --from-file=ca.crt="$keys/tls.crt"
fi

[ $# -gt 0 ] || exit 0
mkdir -p "$1"
folder=$(CDPATH='' cd "$1" && pwd)
for file in ca.crt tls.crt tls.key; do
    kubectl get secret dtrees-tls --output=go-template="{{index .data \"$file\" | base64decode}}" \
        > "$folder/$file"
done
cat > "$folder/dask.yaml" <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: "$folder/ca.crt"
      client: {cert: "$folder/tls.crt", key: "$folder/tls.key"}
END
