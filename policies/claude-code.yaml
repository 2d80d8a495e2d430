# Claude Code as a whole: its file tools, shell, hooks and MCP servers.
version: 1
include: [default]
files:
  write:
    - ~/.claude
    - ~/.claude.json* # saved by way of a lock and a temporary file beside it
    - ~/.claude.lock # taken while it refreshes a login that is not lent
  # Files that a later session would run, or read as instructions.
  readonly:
    - ~/.claude/*settings*.json
    - ~/.claude/.config.json # takes the place of ~/.claude.json
    - ~/.claude/CLAUDE.md
    - ~/.claude/*.sh
    - ~/.claude/agents
    - ~/.claude/commands
    - ~/.claude/daemon.json
    - ~/.claude/hooks
    - ~/.claude/local
    - ~/.claude/output-styles
    - ~/.claude/plugins/*
    - ~/.claude/rules
    - ~/.claude/skills
  checked:
    - ~/.claude.json # may gain no MCP server
    - "{root}/.claude/agents"
    - "{root}/.claude/commands"
    - "{root}/.claude/hooks"
    - "{root}/.claude/skills"
  # Its own logins. One that is lent below is denied all the same.
  except:
    - ~/.claude/.credentials.json
    - ~/.claude.json*
    - ~/.claude/backups
    - ~/.config/anthropic/*
network:
  allow:
    - api.anthropic.com
    - mcp-proxy.anthropic.com # the connectors of your account
    - claude.ai # signing in
    - platform.claude.com # signing in, and renewing the token
credentials:
  - name: claude-code-key
    optional: true
    unless: &own-server {file: ~/.claude/settings.json, matches: '"ANTHROPIC_BASE_URL"'}
    from: {env: ANTHROPIC_API_KEY}
    env: ANTHROPIC_API_KEY
    hosts: [api.anthropic.com]
    gateway: ANTHROPIC_BASE_URL
    header: "x-api-key: {secret}"
  - name: claude-code-gateway-token
    optional: true
    unless: *own-server
    from: {env: ANTHROPIC_AUTH_TOKEN}
    env: ANTHROPIC_AUTH_TOKEN
    hosts: [api.anthropic.com]
    gateway: ANTHROPIC_BASE_URL
    header: "Authorization: Bearer {secret}"
  - name: claude-code-token
    optional: true
    unless: *own-server
    from: {env: CLAUDE_CODE_OAUTH_TOKEN}
    env: CLAUDE_CODE_OAUTH_TOKEN
    hosts: [api.anthropic.com]
    gateway: ANTHROPIC_BASE_URL
    header: "Authorization: Bearer {secret}"
  - name: claude-code-login
    optional: true
    unless: *own-server
    from: {file: ~/.claude/.credentials.json, member: claudeAiOauth.accessToken}
    copy: {variable: CLAUDE_SECURESTORAGE_CONFIG_DIR}
    hosts: [api.anthropic.com, claude.ai, platform.claude.com]
    gateway: ANTHROPIC_BASE_URL
    header: "Authorization: Bearer {secret}"
    oauth:
      url: https://platform.claude.com/v1/oauth/token
      refresh: claudeAiOauth.refreshToken
      expires: claudeAiOauth.expiresAt
env:
  keep: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN, AWS_BEARER_TOKEN_BEDROCK]
  set:
    CLAUDE_CODE_TMPDIR: "{tmpdir}"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" # updates and telemetry, which would be refused
quiet:
  - ~/.claude/plugins/store # created at each start, but not needed
  # In a terminal it tries to install a plugin marketplace and a handler for its links, and works without them.
  - downloads.claude.ai
  - ~/.claude/plugins/marketplace*
  - ~/.local/share/applications
  - ~/.cache/dconf
