# The Codex CLI as a whole: its file tools, shell, hooks and MCP servers. With BPF, its own sandbox may stay on.
version: 1
include: [default]
files:
  write: [~/.codex]
  # Files that a later session would run, or read as instructions. default locks the project's .codex.
  readonly:
    - ~/.codex/*.toml
    - ~/.codex/.env
    - ~/.codex/AGENTS*.md
    - ~/.codex/agents
    - ~/.codex/hooks*
    - ~/.codex/packages
    - ~/.codex/plugins
    - ~/.codex/prompts
    - ~/.codex/rules
    - ~/.codex/skills/*
  checked: ["{root}/.agents/*"]
  except: [~/.codex/auth.json, ~/.codex/.credentials.json, ~/.codex/.env] # its own logins
network:
  allow:
    - api.openai.com
    - auth.openai.com # signing in, and renewing the token
    - chatgpt.com # the model, with a ChatGPT plan
env:
  keep: [OPENAI_API_KEY, CODEX_API_KEY]
quiet:
  - ab.chatgpt.com # telemetry
  - raw.githubusercontent.com # asked for at each start in a terminal, but not needed
  - ~/.codex/skills/.system # its built-in skills, which a run outside the sandbox installs
