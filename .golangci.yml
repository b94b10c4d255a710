version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - forbidigo
    - gocritic
    - gosec
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use bubble.Test, since this one can crash the race detector
    gosec:
      excludes:
        - G104 # errcheck's job
        - G124 # a client sends no cookie attributes
        - G404 # seeds, jitter and request ids are no secret
    misspell:
      ignore-rules: [cancelled] # as the protocol spells it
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
