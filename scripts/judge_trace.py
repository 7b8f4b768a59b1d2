"""Reads strace's record of network calls, and fails if one was aimed anywhere but at loopback.

python scripts/judge_trace.py TRACE
"""

import re
import sys
from collections import Counter
from ipaddress import ip_address
from pathlib import Path

CALL = re.compile(r"(\w+)\(.*?sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )\"([^\"]+)\"")
RESOLVERS = re.compile(r'connect\(.*sun_path="[^"]*(systemd/resolve|avahi)')
DNS = "53"


def main() -> int:
    lines = Path(sys.argv[1]).read_text(errors="replace").splitlines()
    calls = Counter(found.groups() for line in lines if (found := CALL.search(line)))
    faults = sum(bool(RESOLVERS.search(line)) for line in lines)
    print(f"\n{len(lines):,} network calls are in {sys.argv[1]}. Those with an internet address:")
    for (call, port, address), count in sorted(calls.items()):
        allowed = ip_address(address.removeprefix("::ffff:")).is_loopback and port != DNS
        faults += 0 if allowed else count
        print(f"{count:6} {call} {address} port {port}{'' if allowed else '  <- NOT ALLOWED'}")
    print(
        f"FAILED: {faults} lookups or calls beyond loopback."
        if faults
        else "PASSED: no lookup, and nothing beyond loopback."
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
