apiVersion: v2
name: nhiguard
description: Notices when a service account's token stops behaving like its owner, and stops that token
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
