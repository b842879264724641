global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Each replica by itself: through nginx, a scrape would get one or the other.
  - job_name: agentbar
    authorization:
      credentials_file: /run/secrets/admin_token
    static_configs:
      - targets: ["agentbar-1:8400", "agentbar-2:8400"]
