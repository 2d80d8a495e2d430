# Fetch from the module proxy and checksum database that your own go is set to use.
# Use it with default: include: [default, go]
version: 1
include: [caches]
network:
  allow: ["{go}"] # as `go env` says, outside the project
# The public proxy redirects large modules to one bucket of a host that takes anyone's uploads.
credentials:
  - name: go-modules # it has no secret, and only limits the requests
    hosts: [storage.googleapis.com]
    requests: ["GET /proxy-golang-org-prod/**"]
# go looks here for a password, but works without one.
quiet: [~/.netrc]
