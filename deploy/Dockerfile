# From the repository's root: docker build -f deploy/Dockerfile -t agentbar:0.2.0 .
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY proxy proxy
COPY injectors injectors
COPY state_store state_store
RUN python -m venv /opt/agentbar && /opt/agentbar/bin/pip install --no-cache-dir '.[otel,redis]'

FROM python:3.13-slim
RUN groupadd --gid 10001 agentbar \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin agentbar \
    && install -d -o agentbar -g agentbar -m 0700 /var/lib/agentbar
COPY --from=build /opt/agentbar /opt/agentbar
# The default store is /var/lib/agentbar/state.db. AGENTBAR_STORE is left unset, since it would beat a config file.
ENV PATH=/opt/agentbar/bin:$PATH XDG_DATA_HOME=/var/lib AGENTBAR_HOST=0.0.0.0
USER 10001:10001
VOLUME /var/lib/agentbar
EXPOSE 8400
HEALTHCHECK --interval=10s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8400); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["agentbar"]
CMD ["serve"]
