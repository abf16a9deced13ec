apiVersion: v2
name: headend
description: The open control plane for fleets of live-video servers
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
