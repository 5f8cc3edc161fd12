# shellcheck shell=bash
# What the DNS selftests share. Source it after lib.sh.

# all_resolve TAG COUNT [DNSPERF_ARGUMENT...]: dnsperf asks the stub for COUNT names below TAG.test,
# and for a blocked name after every fourth, eight at a time. Every allowed name must reach
# the resolver and be answered, and every blocked one must do neither.
all_resolve() {
	local tag=$1 count=$2 report arrived
	awk -v tag="$tag" -v count="$count" 'BEGIN {
		for (n = 1; n <= count; n++) {
			print "n" n "." tag ".test A"
			if (n % 4 == 0) print "n" n "." tag ".blocked.test A"
		}
	}' >"$WORK/$tag.queries"
	report=$(client dnsperf -s 127.0.0.1 -d "$WORK/$tag.queries" -n 1 -t 20 -q 8 "${@:3}")
	contains "$report" "NOERROR $count ("
	contains "$report" "NXDOMAIN $((count / 4)) ("
	arrived=$(grep -oi "n[0-9]*\.$tag\.test\." "$TESTBED_DIR/unbound.log" | sort -u | wc -l)
	equals "$arrived" "$count"
	resolver_never_saw "$tag.blocked.test"
}
