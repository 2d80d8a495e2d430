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
    # Password managers and key stores.
    - ~/.config/op
    - ~/.op
    - ~/.config/1Password
    - ~/.config/Bitwarden*
    - ~/.local/share/rbw
    - ~/.local/share/gopass
    - ~/.local/share/kwalletd
    - ~/.local/share/python_keyring
    - ~/.lpass
    - ~/.local/share/lpass
    - ~/.config/sops/age
    - ~/.doppler
    # Git hosting services.
    - ~/.config/glab-cli
    - ~/.config/hub
    - ~/.cache/git/credential
    # Clouds, and tools that deploy to them.
    - ~/.oci
    - ~/.boto
    - ~/.s3cfg
    - ~/.aliyun
    - ~/.databrickscfg
    - ~/.databricks/token-cache.json
    - ~/.config/doctl
    - ~/.config/hcloud
    - ~/.config/linode-cli
    - ~/.config/scw
    - ~/.config/openstack
    - ~/.config/rclone
    - ~/.config/stripe
    - ~/.config/netlify/config.json
    - ~/.config/configstore/firebase-tools.json
    - ~/.config/.wrangler/config
    - ~/.wrangler/config
    - ~/.cloudflared
    - ~/.fly/config.yml
    - ~/.local/share/com.vercel.cli/auth.json
    - ~/.terraform.d/credentials.tfrc.json
    - ~/.pulumi/credentials.json
    - ~/.docker/key.pem
    - ~/.config/containers/auth.json
    - ~/.config/helm/registry
    - ~/.config/argocd
    # Databases.
    - ~/.pg_service.conf
    - ~/.postgresql/postgresql.key
    - ~/.my.cnf
    - ~/.mylogin.cnf
    - ~/.snowsql/config
    - ~/.snowflake
    # Package managers. Files that also choose a mirror, as Maven's settings.xml does, stay readable.
    - ~/.gem/credentials
    - ~/.local/share/gem/credentials
    - ~/.composer/auth.json
    - ~/.config/composer/auth.json
    - ~/.config/pypoetry/auth.toml
    - ~/.local/share/uv/credentials
    - ~/.m2/settings-security.xml
    - ~/.cache/huggingface/token
    - ~/.cache/huggingface/stored_tokens
    - ~/.kaggle/kaggle.json
    # More browsers, mail, and histories.
    - ~/.config/mozilla
    - ~/.config/google-chrome-*
    - ~/.config/BraveSoftware
    - ~/.config/microsoft-edge*
    - ~/.config/opera
    - ~/.config/vivaldi
    - ~/.librewolf
    - ~/.thunderbird
    - ~/snap/firefox/common/.mozilla
    - ~/snap/chromium/common/chromium
    - ~/.var/app/org.mozilla.firefox
    - ~/.var/app/org.chromium.Chromium
    - ~/.var/app/com.google.Chrome
    - ~/.var/app/com.brave.Browser
    - ~/.local/share/fish/fish_history
    - ~/.local/share/atuin
    # Agents' logins. The wildcard lets an agent's own policy override it with a more specific rule.
    - ~/.claude/*credentials.json
    - ~/.claude*json* # may hold an API key, and MCP servers' tokens
    - ~/.claude/backup* # copies of that
    - ~/.config/anthropic
    - ~/.codex/*auth.json
    - ~/.codex/*credentials.json
    - ~/.codex/*.env
    - ~/.gemini/*oauth*.json
    - ~/.gemini/*credentials.json
    - ~/.gemini/*.env
    - ~/.qwen/*oauth*.json
    - ~/.config/github-copilot
    - ~/.config/cursor/auth.json
    - ~/.local/share/opencode/*auth.json
  hide:
    - "{root}/.env" # also covers what this leads to, if it is a link
    - "**/.env"
    - "**/.env.*"
  unhide:
    - "**/.env.*example"
    - "**/.env.*sample"
    - "**/.env.*template"
    - "**/.env.dist"
    - "**/.env.defaults"
    - "**/.env.schema"
    - "**/node_modules/**/.env*" # packages ship these, and `npm ci` removes them
  except:
    - ~/.ssh/known_hosts
    - ~/.ssh/config
    - ~/.ssh/*.pub
env:
  drop: [
    TOKEN, "*_TOKEN", "*_token", "*_BEARER_TOKEN*", "TF_TOKEN_*", "*_AUTHTOKEN", "*_authToken", "*_PAT", "*_JWT",
    SECRET, "SECRET_*", "*_SECRET*", "*_secret",
    "*PASSWORD", "*_password", "*PASSWD", "*PASSPHRASE", "*_PASS", SSHPASS, MYSQL_PWD, "*DB_PWD", SNOWSQL_PWD,
    "*_KEY", "*APIKEY", "*_ACCESS_KEY*", "*_api_key", "*_access_key", "*_secret_key", "*_private_key",
    "*_CONNECTION_STRING", "*_WEBHOOK_URL",
    BW_SESSION, BW_CLIENTSECRET, "OP_SESSION_*", REDISCLI_AUTH, COMPOSER_AUTH, DOCKER_AUTH_CONFIG,
    GOOGLE_CREDENTIALS, OCI_CLI_KEY_CONTENT, npm_config__auth, NPM_CONFIG__AUTH, YARN_NPM_AUTH_IDENT,
  ]
