# Clone, fetch, download releases and call the API, over HTTPS. It gives no token: see credentials.
# Anyone can have an account there, so whatever the sandbox can read, it can send there.
# Use it with default: include: [default, github]
version: 1
network:
  allow:
    - github.com
    - api.github.com
    - codeload.github.com # archives
    - raw.githubusercontent.com
    - objects.githubusercontent.com
    - release-assets.githubusercontent.com
    # Git LFS: its API for ssh remotes, downloads, and the one bucket that takes its uploads.
    - lfs.github.com
    - github-cloud.githubusercontent.com
    - media.githubusercontent.com
    - github-cloud.s3.amazonaws.com
# git and git-lfs look here for a password, but fetch what is public without one.
quiet: [~/.netrc]
