# An MCP server on standard streams. Its client starts it in the home or in /, so there is no project:
# it reads all but credentials, and writes only a cache. Add --write and --allow for what it is for.
version: 1
include: [credentials, caches]
files:
  scratch: [/tmp, /var/tmp, /dev/shm]
limits: {memory: 75%, pids: 8192} # no time limit, as it lasts as long as its client
network:
  # These look up users and groups, and do nothing else.
  sockets:
    - /run/systemd/userdb/io.systemd.DynamicUser
    - /run/systemd/userdb/io.systemd.Multiplexer
    - /var/lib/sss/pipes/nss
env:
  drop: [SSH_AUTH_SOCK, DBUS_SESSION_BUS_ADDRESS, DOCKER_HOST, TMUX]
# Programs try these, but work without them.
quiet: [/run/nscd/socket, /run/systemd/resolve, /run/systemd/userdb, ~/.npmrc]
