# shellcheck shell=bash disable=SC2154 # dir is set by scripts/testbed
# The certificates and configuration files that `testbed up` writes.

write_certificates() {
	local request=(openssl req -x509 -days 30 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256)
	local names='DNS:resolver.test,DNS:server.test,DNS:*.server.test'
	local addresses=IP:192.0.2.53,IP:192.0.2.80,IP:2001:db8::53,IP:2001:db8::80
	{
		"${request[@]}" -subj "/CN=Veilgate testbed CA" -keyout "$dir/ca.key" -out "$dir/ca.pem" &&
			"${request[@]}" -subj /CN=resolver.test -CA "$dir/ca.pem" -CAkey "$dir/ca.key" \
				-addext basicConstraints=critical,CA:FALSE \
				-addext "subjectAltName=$names,$addresses" \
				-keyout "$dir/server.key" -out "$dir/server.pem"
	} 2>"$dir/openssl.log" || die "$(<"$dir/openssl.log")"
}

write_server_configs() {
	cat >"$dir/unbound.conf" <<-END
		server:
		  interface: 192.0.2.53@53
		  interface: 192.0.2.53@853
		  interface: 192.0.2.53@8443
		  interface: 2001:db8::53@53
		  interface: 2001:db8::53@853
		  interface: 2001:db8::53@8443
		  tls-port: 853
		  https-port: 8443
		  tls-service-key: "$dir/server.key"
		  tls-service-pem: "$dir/server.pem"
		  incoming-num-tcp: 200
		  access-control: 0.0.0.0/0 allow
		  access-control: ::/0 allow
		  username: ""
		  chroot: ""
		  directory: "$dir"
		  pidfile: ""
		  use-syslog: no
		  log-queries: yes
		  module-config: "iterator"
		  # Every name is answered from this zone, so nothing is ever resolved recursively.
		  local-zone: "." redirect
		  local-data: ". 300 A 192.0.2.80"
		  local-data: ". 300 AAAA 2001:db8::80"
		  local-zone: "test." nodefault
		  local-zone: "invalid." nodefault
		  local-zone: "onion." nodefault
		  local-zone: "home.arpa." nodefault
		  include: "$dir/unbound-extra.conf"
	END

	mkdir -m 755 "$dir/www"
	echo "Hello from the testbed's server." >"$dir/www/index.html"
	cat >"$dir/nginx.conf" <<-END
		daemon off;
		master_process off;
		pid /run/nginx.pid;
		error_log stderr;
		events {}
		http {
		  access_log $dir/nginx.log;
		  client_body_temp_path /run/nginx-body;
		  fastcgi_temp_path /run/nginx-fastcgi;
		  proxy_temp_path /run/nginx-proxy;
		  scgi_temp_path /run/nginx-scgi;
		  uwsgi_temp_path /run/nginx-uwsgi;
		  server {
		    listen 443 ssl http2;
		    listen [::]:443 ssl http2;
		    ssl_protocols TLSv1.2 TLSv1.3;
		    ssl_certificate $dir/server.pem;
		    ssl_certificate_key $dir/server.key;
		    root $dir/www;
		  }
		}
	END
}

default_rules() {
	cat <<-END
		[[rule]]
		name = "encrypted-dns"
		to = { ports = [853] }
		mode = "prove"
		protocol = "dot"
		blocklists = ["blocklist.txt"]

		[[rule]]
		name = "unproved-dns"
		to = { ports = [53, 8443] }
		mode = "reject"
	END
}

# write_gateway_config EXAMPLE_DIRECTORY BLOCKLIST: either may be empty. An example gives its
# rules and the files beside them; the [gateway] table is always the testbed's.
write_gateway_config() {
	local example=$1 blocklist=$2
	printf '%s\n' blocked.test ads.example.com "0.0.0.0 exact.test" >"$dir/blocklist.txt"
	[[ -z $example ]] || cp -R "$example/." "$dir"
	{
		cat <<-END
			[gateway]
			lan = ["br0"]
			state_dir = "$dir/gateway-state"

		END
		if [[ $example ]]; then
			sed -n '/^\[\[rule\]\]/,$p' "$example/gateway.toml"
		else
			default_rules
		fi
	} >"$dir/gateway.toml"
	if [[ $blocklist ]]; then
		grep -q '^blocklists *=' "$dir/gateway.toml" || die "this example has no blocklist to replace"
		cat <"$blocklist" >"$dir/blocklist.txt"
		sed -zi 's/\nblocklists *= *\[[^]]*\]/\nblocklists = ["blocklist.txt"]/g' "$dir/gateway.toml"
	fi
}

# [dns] comes last, so that a test can append its own keys.
write_agent_config() {
	cat >"$dir/agent.toml" <<-END
		[agent]
		gateway = "10.0.0.1:7443"
		token_file = "$dir/token"
		state_dir = "$dir/agent-state"

		[dns]
		resolvers = [{ address = "192.0.2.53", name = "resolver.test" }]
		ca_file = "$dir/ca.pem"
	END
}
