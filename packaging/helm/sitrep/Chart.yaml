apiVersion: v2
name: sitrep
description: An incident workspace where on-call engineers and their agents share one screen
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
