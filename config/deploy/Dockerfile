# From the repository's root: docker build -f config/deploy/Dockerfile -t toolhop .

FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY proxy proxy
COPY tools tools
RUN python -m venv /opt/toolhop \
    && /opt/toolhop/bin/pip install --no-cache-dir --constraint constraints.txt ".[otel,uv,valkey,web]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/toolhop toolhop \
    && install -d -o toolhop -g toolhop -m 700 /var/lib/toolhop
COPY --from=build /opt/toolhop /opt/toolhop
COPY config/deploy/toolhop/toolhop.yaml /etc/toolhop/

# The packages that tool files name are installed under HOME, which is the only lasting folder.
# On any address but loopback, toolhop refuses to start without a key.
ENV PATH=/opt/toolhop/bin:$PATH \
    HOME=/var/lib/toolhop \
    TOOLHOP_CONFIG=/etc/toolhop/toolhop.yaml \
    TOOLHOP_HOST=0.0.0.0 \
    TOOLHOP_PORT=8081
USER 10001:10001
WORKDIR /var/lib/toolhop
VOLUME /var/lib/toolhop
EXPOSE 8081

# /health, not /ready: a model server that is down is no reason to replace this container.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import httpx, os; httpx.get('http://127.0.0.1:' + os.environ['TOOLHOP_PORT'] + '/health', trust_env=False).raise_for_status()"]
ENTRYPOINT ["toolhop"]
CMD ["serve"]
