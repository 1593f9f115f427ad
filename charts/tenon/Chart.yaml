apiVersion: v2
name: tenon
description: Runs functions for many tenants. A namespace becomes a tenant by a label, with no restart.
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits the versions of managed clusters, such as v1.30.4-eks-a737599.
kubeVersion: ">=1.30.0-0"
home: https://github.com/tenon-faas/tenon
sources:
  - https://github.com/tenon-faas/tenon
keywords: [serverless, functions, multi-tenant, fission]
