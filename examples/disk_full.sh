#!/bin/sh
# Fires when the disk passes TRIGGER_PERCENT full (90 by default), and not again until it has recovered.
set -eu
used=$(df -P . | awk 'NR == 2 { print $(NF - 1) + 0 }')

if [ "$used" -lt "${TRIGGER_PERCENT:-90}" ]; then
  echo '{"fired": false, "newState": {"full": false}}'
elif grep -q true "$2"; then
  echo '{"fired": false, "newState": {"full": true}}'
else
  echo "{\"fired\": true, \"events\": [{\"type\": \"disk_full\", \"payload\": {\"percent\": $used}}], \"newState\": {\"full\": true}}"
fi
