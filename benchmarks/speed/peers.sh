#!/bin/sh
# Installs LiteLLM and Portkey into DIR, apart from the project's environment. Needs npm.
set -eu
mkdir -p "${1:?usage: peers.sh DIR}" && cd "$1"
python3 -m venv litellm
litellm/bin/pip install --quiet 'litellm[proxy]==1.108.22'
npm install --silent --prefix portkey --ignore-scripts @portkey-ai/gateway@1.15.2
