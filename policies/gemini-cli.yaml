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
  except: [~/.gemini/oauth_creds.json, ~/.gemini/gemini-credentials.json, ~/.gemini/.env] # its own logins
network:
  allow:
    - generativelanguage.googleapis.com # the model, with an API key
    - cloudcode-pa.googleapis.com # the model, with a Google account
    - oauth2.googleapis.com # renewing the token
env:
  keep: [GEMINI_API_KEY, GOOGLE_API_KEY]
quiet: [play.googleapis.com] # telemetry
