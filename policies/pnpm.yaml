# Install from the registries that your own npm is set to use, whose settings pnpm shares.
# Use it with default: include: [default, pnpm]
version: 1
include: [npm]
