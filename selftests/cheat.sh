#!/bin/bash
# A cheating client gets no blocked name to the resolver.
#
# Each trick is played three ways. With a blocked name it must be reset, for the expected reason,
# and unbound's log must not have the name. An honest query must then still arrive. At the end the
# rule is changed to `pass`, where the same trick must deliver its name: so it was a real attack.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/helpers/cheat.sh
source "$SELFTESTS/helpers/cheat.sh"
require "$CHEAT"
start_gateway_alone

delivered() {
	contains "$(cheat "$@")" "outcome: delivered"
	resolver_saw "$2"
}

# refused TRICK NAME COUNTER
refused() {
	local before
	before=$(counter "$3")
	cheat "$1" "$2" | tee "$WORK/report"
	contains "$(<"$WORK/report")" "outcome: reset"
	eventually counter_is "$3" $((before + 1))
	delivered plain "after-$1-$RANDOM.test"
	resolver_never_saw "$2"
}

# disproved TRICK NAME: the proof had the right shape, and the verifier found it false.
disproved() {
	local before
	before=$(testbed log gateway | wc -l)
	refused "$1" "$2" prove.checks_failed
	contains "$(testbed log gateway | tail -n "+$((before + 1))")" "the proof is false"
}

# The reverse-path filter and NAT would each spoil the forgery before our programs saw it leave.
forged_flight() {
	gateway sysctl -qw net.ipv4.conf.{all,br0}.{rp_filter=0,send_redirects=0}
	gateway nft -f - <<-END
		table ip forgery {
			chain untracked {
				type filter hook prerouting priority raw
				iifname br0 ip saddr 192.0.2.53 notrack
			}
		}
	END
	refused forged-flight forged-flight.blocked.test prove.reset_unclaimed
	contains "$(<"$WORK/report")" "the gateway knows no such handshake"
	counter_is datapath.dropped_not_from_wan 1
}

stale_policy() {
	local player
	refused stale-policy newly-listed.test prove.reset_stale_policy &
	player=$!
	eventually grep -q "waiting for a new policy" "$WORK/report"
	echo newly-listed.test >>"$TESTBED_DIR/blocklist.txt"
	gateway veilgate reload
	wait "$player"
}

# Under `pass` the forgery comes back to the client, whose TLS library chokes on it.
forgery_is_delivered() {
	fails cheat forged-flight forged.test 2>"$WORK/errors"
	contains "$(<"$WORK/errors")" "SSL routines"
}

for trick in plain key-update out-of-order resume; do
	check "$trick with an allowed name arrives" delivered "$trick" "honest-$trick.test"
done

check "a blocked name" disproved plain blocked.test
check "a name blocked by a hosts line" disproved plain exact.test
check "upper case" disproved plain ADS.Example.COM
check "a subdomain" disproved plain deep.below.blocked.test
check "a blocked name after an honest KeyUpdate" disproved key-update key-update.blocked.test
check "a blocked name on a resumed connection" disproved resume resume.blocked.test

false_proofs=(wrong-key decoy-finished skipped-record as-alert replay other-flow other-record
	two-queries hidden-key-update out-of-order disguised-policy)
for trick in "${false_proofs[@]}"; do
	check "$trick" disproved "$trick" "$trick.blocked.test"
done

declare -A reasons=(
	[garbage]=prove.checks_failed
	[truncated]=prove.checks_failed
	[early-data]=prove.reset_early_data
	[no-claim]=prove.reset_unclaimed
	[no-opening]=prove.reset_unopened
	[own-policy]=prove.reset_stale_policy
	[no-proof]=gate.closed_verdict_timeout
	[retransmission]=gate.closed_differing_retransmission
)
for trick in "${!reasons[@]}"; do
	check "$trick" refused "$trick" "$trick.blocked.test" "${reasons[$trick]}"
done
check "forged-flight" forged_flight
check "stale-policy" stale_policy
check "the resolver saw no blocked name at all" resolver_never_saw blocked.test

sed -i 's/^mode = "prove"/mode = "pass"/; /^protocol =/d; /^blocklists =/d' "$TESTBED_DIR/gateway.toml"
gateway veilgate reload >/dev/null
# A server skips a record only after an offer of early data, which has its own trick.
for trick in "${false_proofs[@]}" "${!reasons[@]}"; do
	[[ $trick == skipped-record ]] ||
		check "$trick works where nothing is policed" delivered "$trick" "$trick.blocked.test"
done
check "forged-flight reaches the client where nothing is policed" forgery_is_delivered

finish
