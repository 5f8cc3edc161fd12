#!/bin/bash
# The testbed keeps to itself and cleans up, which every other test takes for granted.
# shellcheck source=selftests/lib.sh
source "$(dirname "$0")/lib.sh"
require findmnt pgrep

second() {
	VEILGATE_TESTBED=$VEILGATE_TESTBED-second testbed "$@"
}

host_state() {
	ip -brief link | cut -d ' ' -f 1
	findmnt --list --output TARGET,FSTYPE
	cat /etc/resolv.conf 2>&1 || true
}

is_gone() {
	[[ ! -e /proc/$1/exe ]]
}

exec_is_transparent() {
	local status=0
	cd "$WORK"
	equals "$(client pwd)" "$WORK"
	equals "$(echo input | server cat)" input
	gateway sh -c 'exit 42' || status=$?
	equals "$status" 42
}

private_mounts_persist() {
	local place
	for place in /run /sys/fs/bpf; do
		gateway mkdir "$place/left-by-$$"
		gateway test -d "$place/left-by-$$"
		fails client test -e "$place/left-by-$$"
		fails test -e "$place/left-by-$$"
	done
}

# The client's default route ends at the gateway.
nothing_leads_out() {
	local host
	for host in gateway server; do
		equals "$($host ip -4 route show default)$($host ip -6 route show default)" ""
	done
}

testbeds_coexist() {
	trap 'second down' EXIT
	second up --no-daemons
	second exec client -- kdig @192.0.2.53 only-second.test
	contains "$(second log unbound)" only-second.test
	resolver_never_saw only-second.test
	second down
	resolves still-up.test
}

a_second_up_harms_nothing() {
	fails testbed up
	resolves unharmed.test
}

a_failed_up_says_why_and_cleans_up() {
	trap 'second down' EXIT
	echo '<!DOCTYPE html><html><body>404</body></html>' >"$WORK/page"
	fails second up --blocklist "$WORK/page" 2>"$WORK/errors"
	contains "$(<"$WORK/errors")" HTML
	fails test -e "$(second dir)"
	fails pgrep --full "$(second dir)/"
}

down_ends_everything() {
	local pid pids
	pids=("$(client sh -c 'sleep 600 >/dev/null 2>&1 & echo $!')" "$(testbed pid gateway)"
		"$(testbed pid agent)" "$(testbed pid unbound)")
	fails is_gone "${pids[0]}"
	testbed down
	for pid in "${pids[@]}"; do
		is_gone "$pid"
	done
	fails test -e "$TESTBED_DIR"
}

before=$(host_state)
testbed up
check "the real host's links, mounts and resolv.conf are as before" equals "$(host_state)" "$before"
check "exec keeps the directory, the input and the exit status" exec_is_transparent
check "each host has a /run and a BPF file system of its own" private_mounts_persist
check "no route leads out" nothing_leads_out
check "two testbeds coexist" testbeds_coexist
check "up refuses a testbed that is up" a_second_up_harms_nothing
check "a failed up says why and leaves nothing" a_failed_up_says_why_and_cleans_up
check "down ends all that was started" down_ends_everything
finish
