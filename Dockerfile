# A worker. Tasks see this image's system folders, so BASE is where your projects' toolchain goes.
# It needs Node 20.20 or later, npm, and either apt or bubblewrap and git.
ARG BASE=node:24-trixie

FROM ${BASE} AS build
USER root
WORKDIR /opt/cordon
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund && rm -r core sandbox worker orchestrator interfaces scripts

FROM ${BASE}
USER root
RUN if ! command -v bwrap || ! command -v git; then \
      apt-get update && apt-get install --yes --no-install-recommends bubblewrap git && rm -rf /var/lib/apt/lists/*; \
    fi \
 && echo 'cordon:x:10001:10001::/var/lib/cordon:/bin/bash' >>/etc/passwd \
 && echo 'cordon:x:10001:' >>/etc/group \
 && install -d -o 10001 -g 10001 -m 700 /var/lib/cordon \
 && ln -s /opt/cordon/dist/cordon.js /usr/local/bin/cordon
COPY --from=build /opt/cordon /opt/cordon

USER 10001:10001
ENV CORDON_HOME=/var/lib/cordon/state
WORKDIR /var/lib/cordon
# A workspace is an overlay, which cannot lie on the container's own.
VOLUME /var/lib/cordon
ENTRYPOINT ["cordon"]
CMD ["worker"]
