#!/bin/sh
# Checks each file with its own tool, and starts nothing. A tool that is not installed is named, and its check skipped.
set -eu
cd "$(dirname "$0")"
PATH=$PATH:/usr/sbin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0 skipped=0

# check WHAT TOOL FUNCTION
check() {
  if ! command -v "$2" >/dev/null; then
    skipped=$((skipped + 1))
    echo "skipped  $1: $2 is not installed"
  elif "$3" >"$scratch/output" 2>&1; then
    passed=$((passed + 1))
    echo "ok       $1 ($2)"
  else
    failed=$((failed + 1))
    echo "FAILED   $1 ($2)"
    cat "$scratch/output"
  fi
}

dockerfile() { hadolint Dockerfile; }

compose=docker-compose
if docker compose version >/dev/null 2>&1; then compose="docker compose"; fi
compose_file() {
  AGENTBAR_UPSTREAM=http://127.0.0.1:9 AGENTBAR_ADMIN_TOKEN=x REDIS_PASSWORD=x GRAFANA_PASSWORD=x \
    $compose -f compose/compose.yaml config --quiet
}

# nginx resolves the replicas' names, and tries the port, as it reads the file.
nginx_file() {
  sed -e 's/agentbar-[12]:/127.0.0.1:/' -e "s|listen 8080|listen unix:$scratch/socket|" compose/nginx.conf \
    >"$scratch/nginx.conf" && nginx -t -p "$scratch" -c "$scratch/nginx.conf" -e stderr
}

prometheus_files() {
  promtool check config --syntax-only compose/prometheus.yml && promtool check rules compose/alerts.yml
}

# Grafana has no checker. Its queries are checked as recording rules.
dashboard_queries() {
  python3 -c '
import json, sys
panels = json.load(sys.stdin)["panels"]
queries = [each["expr"].replace("$__rate_interval", "1m") for panel in panels for each in panel["targets"]]
rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
' <compose/grafana/agentbar.json >"$scratch/queries.yml" && promtool check rules "$scratch/queries.yml"
}

manifests() { kubernetes-validate --strict kubernetes/*.yaml; }

# systemd wants the program to exist, and only warns of a key that it does not know.
unit() {
  sed 's|/opt/agentbar/bin/agentbar|/bin/true|' systemd/agentbar.service >"$scratch/agentbar.service" &&
    said=$(systemd-analyze verify "$scratch/agentbar.service" 2>&1 || echo "agentbar.service was refused") &&
    ! echo "$said" | grep agentbar
}

check Dockerfile hadolint dockerfile
check compose/compose.yaml "${compose% *}" compose_file
check compose/nginx.conf nginx nginx_file
check "compose/prometheus.yml and alerts.yml" promtool prometheus_files
check compose/grafana/agentbar.json promtool dashboard_queries
check kubernetes/ kubernetes-validate manifests
check systemd/agentbar.service systemd-analyze unit
echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]
