apiVersion: 1
providers:
  - name: agentbar
    type: file
    options:
      path: /etc/grafana/dashboards
