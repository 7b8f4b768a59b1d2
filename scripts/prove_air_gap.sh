#!/bin/sh
# Show that see-local installs and works with no network, and never tries to reach one.
#
#     scripts/prove_air_gap.sh BUNDLE|ENVIRONMENT [flags for `see-local optimize`]
#
# It runs in a network namespace that holds only loopback, under a trace of every network system call.
# A bundle is first installed there, into an empty environment. It needs Linux, unshare, ip and strace.
set -eu
[ -d "${1:-}" ] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }

if [ -z "${AIR_GAP_WORK:-}" ]; then
    AIR_GAP_WORK=$(mktemp -d)
    export AIR_GAP_WORK
    trace=$AIR_GAP_WORK/trace.txt
    unshare --net --map-root-user sh -c 'ip link set lo up && ip -brief address && exec "$@"' - \
        strace --follow-forks --seccomp-bpf --trace=connect,bind,listen,sendto,sendmsg,sendmmsg \
        --signal=none --quiet=all --output="$trace" sh "$0" "$@"
    exec "${PYTHON:-python3}" "$(dirname "$0")/judge_trace.py" "$trace"
fi

source=$1
shift
if [ -f "$source/bundle.json" ]; then
    "${PYTHON:-python3}" "$source/install.py" "$AIR_GAP_WORK/env"
    source=$AIR_GAP_WORK/env
    export HF_HOME="$AIR_GAP_WORK/no-cache"
fi
# Nothing in the environment may do see-local's work for it.
unset HF_HUB_OFFLINE HF_HUB_DISABLE_TELEMETRY VLLM_NO_USAGE_STATS DO_NOT_TRACK VLLM_HOST_IP GLOO_SOCKET_IFNAME
"$source/bin/see-local" doctor
"$source/bin/see-local" optimize --run-dir "$AIR_GAP_WORK/run" "$@"
"$source/bin/see-local" report "$AIR_GAP_WORK/run"
"$source/bin/see-local" export "$AIR_GAP_WORK/run" --format messages >"$AIR_GAP_WORK/prompt.json"
