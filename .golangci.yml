version: "2"
run:
  build-tags: [cluster]
linters:
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    # The default checks, less those that analyse the code of every dependency, Kubernetes included, for minutes.
    staticcheck:
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -S1011, -SA4017, -SA4018, -SA4023, -SA5012]
    # The folders of internal/ that each may import. docs/contributor/architecture.md gives the reasons.
    depguard:
      rules:
        app:
          files: ["**/internal/app/**"]
          deny: [{pkg: github.com/tenon-faas/tenon/internal/cli, desc: the commands use the wiring and not the reverse}]
        cli:
          files: ["**/internal/cli/**"]
          list-mode: lax
          deny: &others [{pkg: github.com/tenon-faas/tenon/internal/, desc: this folder may import only those that its rule allows}]
          allow:
            - github.com/tenon-faas/tenon/internal/cli
            - github.com/tenon-faas/tenon/internal/console
            - github.com/tenon-faas/tenon/internal/router
            - github.com/tenon-faas/tenon/internal/trigger
            - github.com/tenon-faas/tenon/internal/executor
            - github.com/tenon-faas/tenon/internal/call
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        console:
          files: ["**/internal/console/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/console
            - github.com/tenon-faas/tenon/internal/build/lint
            - github.com/tenon-faas/tenon/internal/call
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        router:
          files: ["**/internal/router/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/router
            - github.com/tenon-faas/tenon/internal/call
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        trigger:
          files: ["**/internal/trigger/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/trigger
            - github.com/tenon-faas/tenon/internal/call
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        executor:
          files: ["**/internal/executor/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/executor
            - github.com/tenon-faas/tenon/internal/call
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        build:
          files: ["**/internal/build/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/build
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        call:
          files: ["**/internal/call/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/call
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        instance:
          files: ["**/internal/instance/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/instance
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        record:
          files: ["**/internal/record/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/record
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        store:
          files: ["**/internal/store/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/store
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        auth:
          files: ["**/internal/auth/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/auth
            - github.com/tenon-faas/tenon/internal/store/stream
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        tenant:
          files: ["**/internal/tenant/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/tenant
            - github.com/tenon-faas/tenon/internal/base
        base:
          files: ["**/internal/base/**"]
          list-mode: lax
          deny: *others
          allow:
            - github.com/tenon-faas/tenon/internal/base
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tenon-faas/tenon]
