# Install from the indexes that your own uv is set to use.
# Use it with default: include: [default, uv]
version: 1
include: [caches]
network:
  allow: ["{uv}"] # as your uv.toml and variables say, outside the project
# uv looks here for a password, but works without one.
quiet: [~/.netrc]
