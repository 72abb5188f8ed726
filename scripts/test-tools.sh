# shellcheck shell=bash
# Sourced after toolchain.sh: installs what the browser tests and their linters need.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

from_debian() {
  have apt-get || return
  as_root apt-get update -qq && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' 2>/dev/null ||
  from_conda_forge node-26 'nodejs>=26' ||
  fail "The browser tests need Node.js 26 or newer."

if [ -z "${CHROMIUM:-}" ]; then
  have chromium || have google-chrome || from_debian chromium || true
  CHROMIUM=$(command -v chromium || command -v google-chrome) ||
    fail "The browser tests need Chromium or Chrome 155 or newer. Set CHROMIUM to its path."
fi
export CHROMIUM

[ end2end/node_modules/.package-lock.json -nt end2end/package-lock.json ] || npm --prefix end2end ci --no-audit --no-fund

for project in end2end end2end/shop; do
  cmp -s $project/requirements.txt $project/.venv/installed.txt && continue
  python3 -m venv $project/.venv || { from_conda_forge python 'python>=3.11' && python3 -m venv $project/.venv; } ||
    fail "The tests need Python 3.11 or newer, with its venv module."
  $project/.venv/bin/pip install --quiet --requirement $project/requirements.txt
  cp $project/requirements.txt $project/.venv/installed.txt
done

have redis-server || from_conda_forge redis-8.8 'redis-server=8.8' ||
  fail "The shop's test needs redis-server on PATH, or micromamba."

# Unpacked and not installed, since installing would start both as services on every interface.
prometheus_from_debian() {
  local folder="$SITREP_TOOLS/prometheus" templates=/usr/share/prometheus/alertmanager package
  if [ ! -d "$folder/usr/bin" ]; then
    have apt-get && rm -rf "$folder.part" && mkdir -p "$folder.part" || return
    download() { (cd "$folder.part" && apt-get download -qq prometheus prometheus-alertmanager); }
    download || { as_root apt-get update -qq && download; } || return
    for package in "$folder.part"/*.deb; do
      dpkg-deb --extract "$package" "$folder.part" && rm "$package" || return
    done
    mv "$folder.part" "$folder"
  fi
  # Debian's Alertmanager does not start without its templates at this very path.
  if [ -f "$folder$templates/default.tmpl" ] && [ ! -f "$templates/default.tmpl" ]; then
    as_root install -D --mode 644 --target-directory "$templates" "$folder$templates"/*.tmpl || return
  fi
  export PATH="$folder/usr/bin:$PATH"
}

{ have prometheus && { have alertmanager || have prometheus-alertmanager; }; } || prometheus_from_debian ||
  fail "The alert tests need prometheus and alertmanager on PATH: https://prometheus.io/download/"

{ have kube-apiserver && have kube-controller-manager && have kubectl && have etcd; } ||
  from_conda_forge kubernetes-1.34 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd ||
  fail "The Kubernetes test needs kube-apiserver, kube-controller-manager, kubectl and etcd on PATH, or micromamba."
have helm || from_conda_forge helm-4 'kubernetes-helm=4' || fail "The chart's test needs helm on PATH, or micromamba."
have openssl || fail "The tests need openssl on PATH."
