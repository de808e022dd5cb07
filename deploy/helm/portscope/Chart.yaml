apiVersion: v2
name: portscope
description: Reports each node's open ports, NodePorts included, and holds them against a policy.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.21.0-0"
keywords: [security, network, nodeport, prometheus]
