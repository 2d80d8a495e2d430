# Fetch from the registries that your own cargo is set to use.
# Use it with default: include: [default, cargo]
version: 1
include: [caches]
network:
  allow: ["{cargo}"] # as `cargo config get` says, outside the project
