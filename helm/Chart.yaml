apiVersion: v2
name: cordon
description: Workers that serve a shared Redis, with a bubblewrap sandbox for each task.
version: 0.1.0
# Pods have user namespaces by default from this version on.
kubeVersion: ">=1.33.0-0"
