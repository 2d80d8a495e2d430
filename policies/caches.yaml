# A persistent cache for each project. The host's own caches hold code that later runs unconfined.
version: 1
files:
  write: ["{cache}"]
env:
  drop: [NPM_CONFIG_CACHE, GOCACHE, GOMODCACHE]
  set:
    XDG_CACHE_HOME: "{cache}"
    npm_config_cache: "{cache}/npm"
    PIP_CACHE_DIR: "{cache}/pip"
    CARGO_HOME: "{cache}/cargo"
    GOPATH: "{cache}/go"
    UV_CACHE_DIR: "{cache}/uv"
    UV_TOOL_DIR: "{cache}/uv-tools"
    npm_config_store_dir: "{cache}/pnpm-store" # pnpm up to 10
    pnpm_config_store_dir: "{cache}/pnpm-store"
    YARN_GLOBAL_FOLDER: "{cache}/yarn-global"
    MAVEN_USER_HOME: "{cache}/maven" # with this value, cordon also adds the repository to MAVEN_OPTS
    GRADLE_USER_HOME: "{cache}/gradle"
    CCACHE_DIR: "{cache}/ccache"
    CCACHE_TEMPDIR: "{tmpdir}"
