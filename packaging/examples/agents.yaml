# Confines every unit in agents.slice. Copy it to /etc/cordon/policies.d, and run `cordon reload`.
version: 1
attach: {cgroups: [agents.slice]}
default: deny
files:
  write:
    - ~/work
    # Where PrivateTmp= puts a unit's /tmp and /var/tmp.
    - /tmp/systemd-private-*/tmp
    - /var/tmp/systemd-private-*/tmp
    # For `cordon run` inside the slice.
    - /tmp/.cordon-*
  # For temporary files. The slice can change only those that it has made.
  scratch: [/tmp, /var/tmp]
  deny:
    - ~/.ssh
    - ~/.gnupg
    - ~/.netrc
    - ~/.git-credentials
    - ~/.config/gh
    - ~/.aws
    - ~/.azure
    - ~/.config/gcloud
    - ~/.kube
    - ~/.docker/config.json
    - ~/.npmrc
    - ~/.pypirc
    - ~/.*_history
    # uid 0 needs no capability to read root's files.
    - /etc/shadow*
    - /etc/gshadow*
    - /etc/ssh/ssh_host_*_key
    - /etc/ssl/private
  except: [~/.ssh/known_hosts]
network:
  allow: [github.com]
  sockets:
    - /run/cordon/control
    - /run/systemd/journal/*
    - /run/systemd/notify
    - /run/systemd/userdb/io.systemd.DynamicUser
    - /run/systemd/userdb/io.systemd.Multiplexer
