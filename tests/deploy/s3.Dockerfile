# The context is a folder that holds the program rclone.
ARG BASE=python:3.12-slim
FROM ${BASE}
COPY rclone /usr/local/bin/rclone
ENTRYPOINT ["sh", "-c", "mkdir -p /tmp/s3/example && exec rclone serve s3 /tmp/s3 --addr :9000 --auth-key $AWS_ACCESS_KEY_ID,$AWS_SECRET_ACCESS_KEY"]
