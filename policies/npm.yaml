# Install from the registries that your own npm is set to use.
# Use it with default: include: [default, npm]
version: 1
include: [caches]
network:
  allow: ["{npm}"] # as `npm config list` says, outside the project
