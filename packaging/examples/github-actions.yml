# A workflow, for .github/workflows/, in which the project's install scripts and tests run confined.
# Put the file of `make archive` where the runner can fetch it, and set two variables of the repository:
# CORDON_URL to its address, and CORDON_SHA256 to what sha256sum prints for it.
name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false # or the token would be in .git/config, which the sandbox can read
      - name: Install cordon
        env:
          URL: ${{ vars.CORDON_URL }}
          SHA256: ${{ vars.CORDON_SHA256 }}
        run: |
          mkdir "$RUNNER_TEMP/cordon"
          cd "$RUNNER_TEMP/cordon"
          curl --fail --silent --show-error --location --output archive.tar.gz "$URL"
          echo "$SHA256  archive.tar.gz" | sha256sum --check --quiet
          tar -xf archive.tar.gz --strip-components=1
          echo "$PWD/bin" >>"$GITHUB_PATH"
      - name: Install the dependencies, with no network but the registry
        run: cordon run -p default -p npm -- npm ci
      - name: Test, with no network
        run: cordon run -- npm test
