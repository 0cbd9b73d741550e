# Settings of highwater-server. None is required.
# Reference: /usr/share/doc/highwater-server/docs/server.md
#
# To use a line, remove the # from it and from the lines that it is nested under. Then:
#   highwater-server check /etc/highwater/server.yaml && systemctl restart highwater-server

# These are the built-in values. Off loopback, the server needs tls below.
#listen: 127.0.0.1:8470
#report_interval: 10s
#login_lifetime: 12h
#retention:
#  history: 30d
#  ended_nodes: 2d
#  silent_nodes: 7d
#  audit: 400d

# The rest are examples.

# The address that people open. Links in alerts need it.
#public_url: https://highwater.example.com:8470

# A certificate and its key, or else `proxy: true` if a proxy in front provides TLS.
#tls:
#  cert_file: /etc/highwater/server.crt
#  key_file: /etc/highwater/server.key

# The IAM roles whose nodes may enrol with no token. This and sign_in need public_url.
#enrolment:
#  roles:
#    - role: arn:aws:iam::123456789012:role/etl-worker
#      clusters: [etl]

# Sign-in through an OpenID Connect provider.
#sign_in:
#  issuer: https://example.okta.com
#  client_id: highwater
#  client_secret_file: /etc/highwater/client-secret
#  groups:
#    - name: platform
#      role: admin

# PostgreSQL instead of SQLite, as replicas need. The file holds a postgres:// URL.
#database_file: /etc/highwater/database-url

# What each mount would have without Highwater, for the saving on the dashboard.
#fixed_disk_size: 2TiB

#alerts:
#  webhooks:
#    - url_file: /etc/highwater/slack.url
#      format: slack
#  max_monthly_cost: 5000

# Look for volumes that outlived their instances. Without a region, the sweep is off.
#orphans:
#  regions: [us-east-1]
#  auto_delete: false
