# Keeps everyone who logs in, but root, from production. Copy it to /etc/cordon/policies.d, put your
# own paths and ranges in, and run `cordon reload`.
version: 1
attach: {cgroups: [user.slice]}
default: allow
mode: audit # only logs; remove this line once `cordon log --verdict would-deny` shows nothing amiss
files:
  deny:
    - /srv/production/secrets
    - ~/.kube/production*
    - "**/.env.production"
  readonly: [/srv/production]
network:
  deny: [10.9.0.0/16]
