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
  except: [~/.codex/auth.json, ~/.codex/.credentials.json, ~/.codex/.env] # its own logins, unless lent
network:
  allow:
    - api.openai.com
    - auth.openai.com # signing in, and renewing the token
    - chatgpt.com # the model, with a ChatGPT plan
credentials:
  - name: codex-openai-key
    optional: true
    unless:
      file: ~/.codex/config.toml
      matches: "^[^#]*(env_key *= *.OPENAI_API_KEY|openai_base_url|requires_openai_auth *= *true)"
    from: {env: OPENAI_API_KEY}
    env: OPENAI_API_KEY
    hosts: [api.openai.com, chatgpt.com]
    gateway: OPENAI_BASE_URL
    header: "Authorization: Bearer {secret}"
  - name: codex-key
    optional: true
    unless: &own-server
      file: ~/.codex/config.toml
      matches: "^[^#]*(env_key *= *.CODEX_API_KEY|(openai|chatgpt)_base_url|requires_openai_auth *= *true)"
    from: {env: CODEX_API_KEY}
    env: CODEX_API_KEY
    hosts: [api.openai.com, chatgpt.com]
    gateway: OPENAI_BASE_URL
    header: "Authorization: Bearer {secret}"
  - name: codex-saved-key
    optional: true
    unless: *own-server
    from: {file: ~/.codex/auth.json, member: OPENAI_API_KEY}
    copy: {variable: CODEX_HOME, links: true}
    hosts: [api.openai.com, chatgpt.com]
    gateway: OPENAI_BASE_URL
    header: "Authorization: Bearer {secret}"
  - name: codex-login
    optional: true
    unless: *own-server
    from: {file: ~/.codex/auth.json, member: tokens.access_token}
    copy: {variable: CODEX_HOME, links: true}
    hosts: [chatgpt.com, api.openai.com, auth.openai.com]
    header: "Authorization: Bearer {secret}"
    oauth: {url: "https://auth.openai.com/oauth/token", refresh: tokens.refresh_token, id: tokens.id_token}
env:
  keep: [OPENAI_API_KEY, CODEX_API_KEY]
quiet:
  - ab.chatgpt.com # telemetry
  - raw.githubusercontent.com # asked for at each start in a terminal, but not needed
  - ~/.codex/skills/.system # its built-in skills, which a run outside the sandbox installs
