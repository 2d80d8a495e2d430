# Read all but credentials, write the project, reach no network.
version: 1
include: [credentials, caches]
files:
  write: ["{root}", "{git}"]
  # What git, shells, editors and agents would later run outside the sandbox. git can still save
  # harmless settings, and check out what your commits had before the run.
  checked:
    - "{gitfile}"
    - "{git}/hooks"
    - "{git}/config"
    - "{git}/config.worktree"
    - "{git}/commondir"
    - "{git}/worktrees/*/hooks"
    - "{git}/worktrees/*/config"
    - "{git}/worktrees/*/config.worktree"
    - "{git}/worktrees/*/commondir"
    - "{git}/worktrees/*/modules/**/hooks"
    - "{git}/worktrees/*/modules/**/config"
    - "{git}/worktrees/*/modules/**/config.worktree"
    - "{git}/worktrees/*/modules/**/commondir"
    - "{git}/modules/**/hooks"
    - "{git}/modules/**/config"
    - "{git}/modules/**/config.worktree"
    - "{git}/modules/**/commondir"
    - "{root}/.envrc"
    - "{root}/.mcp.json"
    - "{root}/.codex/*"
    - "{root}/.claude/settings*.json"
    - "{root}/.gemini/settings.json"
    - "{root}/.vscode/tasks.json"
  readonly: ["{git}/remotes/*", "{git}/branches/*"] # old ways to give a remote its URL
  scratch: [/tmp, /var/tmp, /dev/shm]
limits: {time: 12h, memory: 75%, pids: 8192}
network:
  # These look up users and groups, and do nothing else.
  sockets:
    - /run/systemd/userdb/io.systemd.DynamicUser
    - /run/systemd/userdb/io.systemd.Multiplexer
    - /var/lib/sss/pipes/nss
env:
  drop: [SSH_AUTH_SOCK, DBUS_SESSION_BUS_ADDRESS, DOCKER_HOST, TMUX]
# Programs try these, but work without them.
quiet:
  - /run/nscd/socket
  - /run/systemd/resolve
  - /run/systemd/userdb
  - /var/cache/fontconfig
  - ~/.config/go/telemetry
  - ~/.npmrc
  - "[2001:4860:4860::8888]:443" # Chromium connects a UDP socket there to learn whether IPv6 has a route
