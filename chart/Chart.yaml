apiVersion: v2
name: nodenet
description: Says what is broken in each node's network, why, and what to do
type: application
version: 0.2.0
appVersion: 0.2.0
# status.hostIPs reaches the downward API by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [dns, cni, network, prometheus, monitoring]
