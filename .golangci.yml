version: "2"
run:
  build-tags: [guest, inguest, bench, sabotage, services, engines, packages]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    lll:
      line-length: 140
    depguard: # the import rules of docs/architecture.md
      rules:
        leaves:
          files: ["**/trend/*.go", "**/lvm/*.go", "**/ebs/*.go", "**/internal/api/*.go", "**/internal/wait/*.go", "**/internal/warehouse/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: highwater/}]
        agent:
          files: ["**/agent/**", "!$test"]
          list-mode: lax
          allow: [highwater/internal/api, highwater/internal/wait, highwater/internal/yamlfile]
          deny: [{pkg: highwater/controlplane}, {pkg: highwater/internal/}]
        agent-foundation:
          files: ["**/agent/health/*.go", "**/agent/state/*.go", "**/agent/settings/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: highwater/agent}]
        agent-shared:
          files: ["**/agent/scope/*.go", "**/agent/plan/*.go", "!$test"]
          list-mode: lax
          allow: [highwater/agent/health, highwater/agent/state, highwater/agent/settings]
          deny: [{pkg: highwater/agent}]
        agent-parts:
          files: ["**/agent/layout/*.go", "**/agent/volumes/*.go", "**/agent/sampler/*.go", "!$test"]
          list-mode: lax
          allow: [highwater/agent/health, highwater/agent/state, highwater/agent/settings, highwater/agent/scope, highwater/agent/plan, highwater/agent/balloon]
          deny: [{pkg: highwater/agent}]
        agent-layout:
          files: ["**/agent/layout/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: highwater/ebs}]
        agent-job:
          files: ["**/agent/job/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: highwater/agent$}, {pkg: highwater/agent/mount}, {pkg: highwater/agent/daemon}, {pkg: highwater/agent/localapi}, {pkg: highwater/agent/uplink}]
        agent-core:
          files: ["**/agent/*.go", "**/agent/mount/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: highwater/agent$}, {pkg: highwater/agent/daemon}, {pkg: highwater/agent/localapi}, {pkg: highwater/agent/uplink}]
        controlplane:
          files: ["**/controlplane/**", "!$test"]
          list-mode: lax
          allow: [highwater/agent/settings, highwater/agent/plan]
          deny: [{pkg: highwater/agent}, {pkg: highwater/lvm}]
        internal:
          files: ["**/internal/**", "!**/internal/lab/**", "!$test"]
          list-mode: lax
          allow: [highwater/agent/settings, highwater/agent/plan]
          deny: [{pkg: highwater/agent}, {pkg: highwater/controlplane}]
        shipped:
          files: ["$all", "!**/internal/lab/**", "!**/cmd/highwater-lab/**", "!$test"]
          list-mode: lax
          deny: [{pkg: highwater/internal/lab}]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
