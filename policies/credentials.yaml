# Keys, tokens and histories that no agent needs to read.
version: 1
files:
  deny:
    - ~/.ssh
    - ~/.gnupg
    - ~/.password-store
    - ~/.local/share/keyrings
    - ~/.netrc
    - ~/.git-credentials
    - ~/.config/git/credentials
    - ~/.config/gh
    - ~/.aws
    - ~/.azure
    - ~/.config/gcloud
    - ~/.kube
    - ~/.docker/config.json
    - ~/.vault-token
    - ~/.pgpass
    - ~/.npmrc
    - ~/.pypirc
    - ~/.cargo/credentials
    - ~/.cargo/credentials.toml
    - ~/.mozilla
    - ~/.config/google-chrome
    - ~/.config/chromium
    - ~/.*_history
    # Agents' logins. The wildcard lets an agent's own policy name the file more closely.
    - ~/.claude/*credentials.json
    - ~/.codex/*auth.json
    - ~/.gemini/*oauth*.json
    # Not every .env: repositories and packages ship harmless ones.
    - "{root}/.env"
    - "**/.env.local"
    - "**/.env.*.local"
  except:
    - ~/.ssh/known_hosts
    - ~/.ssh/config
    - ~/.ssh/*.pub
    - "{root}/.env/" # python -m venv .env
env:
  drop: ["*_TOKEN", "*_SECRET*", "*_PASSWORD", "*_API_KEY", "*_ACCESS_KEY*", "*_PRIVATE_KEY"]
