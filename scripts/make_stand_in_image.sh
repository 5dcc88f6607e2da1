#!/usr/bin/env bash
# For machines that can pull no image: builds offramp-stand-in, which takes the place of both the official
# Python image and the Redis one, so that Dockerfile and compose.yaml run unchanged. Needs root and debootstrap.
set -euo pipefail
cd "$(dirname "$0")/.."

requirements=$(.venv/bin/python -c "
import tomllib
project = tomllib.load(open('pyproject.toml', 'rb'))
print(*project['project']['dependencies'], *project['build-system']['requires'], sep='\n')")
recipe=$(cat scripts/make_stand_in_image.sh <(echo "$requirements") | sha256sum | cut -c1-16)
built=$(docker image inspect --format '{{.Config.Labels.recipe}}' offramp-stand-in 2>/dev/null || true)
[ "$built" != "$recipe" ] || exit 0

echo "Building the stand-in image, which takes a minute or two." >&2
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=iproute2,python3,python3-venv,redis-server bookworm "$root" >/dev/null
rm -f "$root"/var/cache/apt/archives/*.deb
# redis needs async-timeout on Debian's Python 3.11.2, which pip cannot tell from here.
.venv/bin/pip download --quiet --only-binary :all: --python-version 3.11 --dest "$root/wheels" \
    --requirement <(echo "$requirements") async-timeout
tar --directory "$root" --create . | docker import \
    --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels' \
    --change "LABEL recipe=$recipe" - offramp-stand-in >/dev/null
