# Any Debian image with Node 20.19 or later, and npm, will do. Debian 13 has an nft that reads today's rules.
ARG BASE_IMAGE=node:24-trixie-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN node scripts/build.mjs && node scripts/stage.mjs /staged

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="portscope" \
      org.opencontainers.image.description="Tells the truth about a Linux node's open ports" \
      org.opencontainers.image.licenses="Apache-2.0"
# Debian's iptables holds both back ends.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends iptables nftables ipset \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* /usr/local/lib/node_modules /usr/local/bin/npm /usr/local/bin/npx /usr/local/bin/corepack \
 && ln -s /opt/portscope/bin/portscope /usr/local/bin/portscope
COPY --from=build /staged /opt/portscope
# Enough for `portscope serve`. The container that scans asks for uid 0.
USER 65532:65532
ENTRYPOINT ["portscope"]
CMD []
