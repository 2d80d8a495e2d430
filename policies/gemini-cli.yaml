# The Gemini CLI as a whole: its file tools, shell, hooks and MCP servers.
version: 1
include: [default]
files:
  write: [~/.gemini]
  # Files that a later session would run, or read as instructions.
  readonly:
    - ~/.gemini/settings.json
    - ~/.gemini/trusted*.json
    - ~/.gemini/mcp-server-enablement.json
    - ~/.gemini/.env
    - ~/.gemini/GEMINI.md
    - ~/.gemini/agents
    - ~/.gemini/bin
    - ~/.gemini/commands
    - ~/.gemini/extensions
    - ~/.gemini/hooks
    - ~/.gemini/policies
    - ~/.gemini/skills
    - ~/.gemini/tmp/bin
  checked: ["{root}/.gemini/*"]
  except: [~/.gemini/oauth_creds.json, ~/.gemini/gemini-credentials.json, ~/.gemini/.env] # its own logins, unless lent
network:
  synthetic: 11.0.0.0/15 # its web_fetch refuses the usual range as private
  allow:
    - generativelanguage.googleapis.com # the model, with an API key
    - cloudcode-pa.googleapis.com # the model, with a Google account
    - oauth2.googleapis.com # renewing the token
credentials:
  - name: gemini-cli-key
    optional: true
    unless: &own-server {file: ~/.gemini/.env, matches: "^[^#]*_BASE_URL"}
    from: {env: GEMINI_API_KEY}
    env: GEMINI_API_KEY
    hosts: [generativelanguage.googleapis.com]
    gateway: GOOGLE_GEMINI_BASE_URL
    header: "x-goog-api-key: {secret}"
  - name: gemini-cli-google-key
    optional: true
    unless: *own-server
    from: {env: GOOGLE_API_KEY}
    env: GOOGLE_API_KEY
    hosts: [generativelanguage.googleapis.com, aiplatform.googleapis.com]
    gateway: GOOGLE_VERTEX_BASE_URL
    header: "x-goog-api-key: {secret}"
  - name: gemini-cli-login
    optional: true
    from: {file: ~/.gemini/oauth_creds.json, member: access_token}
    copy: {variable: GEMINI_CLI_HOME, directory: .gemini, links: true}
    hosts: [cloudcode-pa.googleapis.com, oauth2.googleapis.com]
    gateway: CODE_ASSIST_ENDPOINT
    header: "Authorization: Bearer {secret}"
    oauth: {url: "https://oauth2.googleapis.com/token", refresh: refresh_token, id: id_token, expires: expiry_date}
env:
  keep: [GEMINI_API_KEY, GOOGLE_API_KEY]
quiet: [play.googleapis.com] # telemetry
