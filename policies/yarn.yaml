# Install from the registries that your own yarn, or npm, is set to use.
# Use it with default: include: [default, yarn]
version: 1
include: [npm]
network:
  allow: ["{yarn}"] # as ~/.yarnrc and ~/.yarnrc.yml say
# yarn 1 tries to make this for global programs, but works without it.
quiet: [~/.yarn]
