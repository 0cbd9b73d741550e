apiVersion: v2
name: highwater
description: Highwater's central service, which scales SQL warehouses and shows a fleet's disks
type: application
version: 0.1.0
kubeVersion: ">=1.23.0-0"
