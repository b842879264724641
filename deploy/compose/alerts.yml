groups:
  - name: agentbar
    rules:
      - alert: AgentbarReplicaDown
        expr: up{job="agentbar"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the admin token"
      - alert: AgentbarStoreFailing
        expr: sum(rate(agentbar_store_errors_total[2m])) > 0
        for: 3m
        annotations:
          summary: Requests go on without the store; the replicas' logs name the cause
      - alert: AgentbarConfigRefused
        expr: sum(increase(agentbar_config_reloads_total{outcome="refused"}[15m])) > 0
        annotations:
          summary: A config file was refused, and would stop the next start; run agentbar check
      - alert: AgentbarServerErrors
        expr: |
          sum(rate(agentbar_response_seconds_count{status="5xx"}[5m]))
            / sum(rate(agentbar_response_seconds_count[5m])) > 0.05
        for: 10m
        annotations:
          summary: More than 5% of requests end in a 5xx, the upstream's or agentbar's
      # By the commonest kind, since a call that keeps failing also repeats, and a sum would count it twice.
      - alert: AgentbarAgentsLooping
        expr: |
          max by (tenant) (sum by (tenant, kind) (increase(agentbar_alerts_total{kind=~"repeat|cycle|failing"}[15m]))) > 20
            and max by (tenant) (sum by (tenant, kind) (rate(agentbar_alerts_total{kind=~"repeat|cycle|failing"}[15m])))
              / sum by (tenant) (rate(agentbar_requests_total[15m])) > 0.05
        for: 5m
        annotations:
          summary: "Over 5% of the requests of {{ $labels.tenant }} are in a loop; run agentbar list --alerts"
      - alert: AgentbarCallsRefused
        expr: sum by (tenant, rule) (increase(agentbar_refused_calls_total[15m])) > 10
        annotations:
          summary: "The {{ $labels.rule }} guard of {{ $labels.tenant }} refused over 10 calls in 15 minutes"
      - alert: AgentbarWebhooksFailing
        expr: sum by (tenant) (increase(agentbar_webhooks_total{outcome=~"failed|dropped"}[15m])) > 0
        annotations:
          summary: "Webhooks of {{ $labels.tenant }} were not delivered; the replicas' logs name the receiver and the cause"
