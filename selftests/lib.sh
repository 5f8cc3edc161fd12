# shellcheck shell=bash disable=SC2034 # the tests use what is set here
# What every selftest sources: TAP output, kselftest exit codes, and a testbed of its own.
#
#	source "$(dirname "$0")/lib.sh"
#	require kdig
#	testbed up
#	check "an allowed name resolves" resolves allowed.test
#	finish
#
# A command that fails outside `check` ends the test as failed. $WORK is a scratch directory, and
# $TESTBED_DIR holds the testbed's configurations, logs and ca.pem. Both are removed on exit.
set -Eeuo pipefail
shopt -s inherit_errexit

KSFT_PASS=0
KSFT_FAIL=1
KSFT_SKIP=4

SELFTESTS=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# Installing the collection puts the testbed and the binaries beside the tests.
if [[ -e $SELFTESTS/testbed ]]; then
	TESTBED=$SELFTESTS/testbed
	: "${VEILGATE:=$SELFTESTS/veilgate}"
else
	TESTBED=$SELFTESTS/../scripts/testbed
	: "${VEILGATE:=$SELFTESTS/../target/debug/veilgate}"
fi
VEILGATE=$(realpath -m "$VEILGATE")
# Where the other test programs are, such as veilgate-cheat.
BINARIES=${VEILGATE%/*}
VEILGATE_TESTBED=${VEILGATE_TESTBED:-selftest}-$$
export VEILGATE VEILGATE_TESTBED LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
TESTBED_DIR=$("$TESTBED" dir)
WORK=$(mktemp -d)

tap_count=0
tap_failures=0
tap_planned=

testbed() { "$TESTBED" "$@"; }
client() { testbed exec client -- "$@"; }
gateway() { testbed exec gateway -- "$@"; }
server() { testbed exec server -- "$@"; }

# counter PATH: one number from the gateway's status, such as prove.checks_failed.
counter() {
	gateway veilgate status --json | jq -e ".$1"
}

# agent_config [LINE...]: writes the testbed's configuration with these [dns] lines, which replace
# its own for the same keys, and prints the file's name.
agent_config() {
	local line
	cp "$TESTBED_DIR/agent.toml" "$WORK/agent.toml"
	for line; do
		sed -i "/^${line%% *} = /d" "$WORK/agent.toml"
		echo "$line" >>"$WORK/agent.toml"
	done
	echo "$WORK/agent.toml"
}

# Prints its input as TAP diagnostics.
diagnose() {
	cat -v | sed 's/^/# /'
}

# check DESCRIPTION COMMAND...: one test. COMMAND runs in a subshell and fails at its first failing
# command; its output is shown only then. The shell ignores a failure of `! a` and of the `a` in
# `a && b`, so write `fails a`, and put each assertion on a line of its own.
check() {
	local - status
	set +e
	(
		set -e
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
		"${@:2}"
	) >"$WORK/check.log" 2>&1
	status=$?
	if ((status == 0)); then
		echo "ok $((++tap_count)) $1"
	else
		tail -n 40 "$WORK/check.log" | diagnose
		not_ok "$1"
	fi
}

not_ok() {
	echo "not ok $((++tap_count)) $1"
	tap_failures=$((tap_failures + 1))
}

# skip DESCRIPTION REASON: one test that cannot run here. In CI that is a failure.
skip() {
	if [[ ${CI:-} ]]; then
		not_ok "$1 # cannot be skipped in CI: $2"
	else
		echo "ok $((++tap_count)) $1 # SKIP $2"
	fi
}

# skip_all REASON: the whole script cannot run here.
skip_all() {
	if [[ ${CI:-} ]]; then
		skip "${0##*/}" "$1"
		finish
	fi
	echo "1..0 # SKIP $1"
	tap_planned=yes
	exit $KSFT_SKIP
}

# require [PROGRAM...]: skips the script unless it runs as root with the testbed's programs and these.
require() {
	local program
	((EUID == 0)) || skip_all "needs root"
	for program in "$VEILGATE" ip nft tc ss nsenter openssl unbound nginx iperf3 kdig jq "$@"; do
		command -v "$program" >/dev/null || skip_all "needs $program"
	done
}

finish() {
	echo "1..$tap_count"
	tap_planned=yes
	((tap_failures == 0 && tap_count > 0)) || exit $KSFT_FAIL
	exit $KSFT_PASS
}

clean_up() {
	local status=$? log
	set +e
	if [[ -z $tap_planned ]]; then
		not_ok "${0##*/} ran to its end # stopped with status $status at: $BASH_COMMAND"
		echo "1..$tap_count"
		status=$KSFT_FAIL
	fi
	if [[ -d $TESTBED_DIR ]]; then
		for log in "$TESTBED_DIR"/{gateway,agent}.log; do
			[[ $status != "$KSFT_FAIL" || ! -s $log ]] || tail -v -n 20 "$log" | diagnose
		done
		testbed down
	fi
	rm -rf "$WORK"
	exit "$status"
}

# Assertions, for use inside `check`.

fails() {
	if "$@"; then
		echo "should have failed: $*" >&2
		return 1
	fi
}

# equals ACTUAL EXPECTED
equals() {
	[[ $1 == "$2" ]] || { printf 'expected: %s\n     got: %s\n' "$2" "$1" >&2 && return 1; }
}

# contains TEXT PART
contains() {
	[[ $1 == *"$2"* ]] || { printf 'no "%s" in:\n%s\n' "$2" "$1" >&2 && return 1; }
}

# eventually COMMAND...: polls for up to a minute. Only COMMAND's own status counts.
eventually() {
	local deadline=$((SECONDS + 60))
	until "$@" >"$WORK/eventually.log" 2>&1; do
		if ((SECONDS > deadline)); then
			cat "$WORK/eventually.log" >&2
			echo "never succeeded: $*" >&2
			return 1
		fi
		sleep 0.05
	done
}

# ask NAME [KDIG_ARGUMENT...]: asks the agent's stub once, and prints the reply.
ask() {
	client kdig @127.0.0.1 +time=20 +retry=0 +edns +noidn -q "$@"
}

resolves() {
	equals "$(ask "$@" +short)" 192.0.2.80
}

is_blocked() {
	local reply
	reply=$(ask "$@") && contains "$reply" "status: NXDOMAIN" && contains "$reply" "EDE: 15 (Blocked)"
}

# resolver_saw TEXT: whether unbound has logged a query that holds TEXT, in any letter case.
resolver_saw() {
	grep -qiF -- "$1" "$TESTBED_DIR/unbound.log"
}

# Like `fails resolver_saw`, but a log that cannot be read proves nothing.
resolver_never_saw() {
	resolver_saw "start of service" && fails resolver_saw "$1"
}

trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
echo "TAP version 13"
