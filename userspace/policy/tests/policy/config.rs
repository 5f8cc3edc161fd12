//! Configurations: what is read, and how each mistake is reported.

use std::net::Ipv4Addr;
use std::time::Duration;

use veilgate_policy::{
    AgentConfig, Config, GatewayConfig, IpNet, ListFiles, Mode, Protocol, Token, Xdp,
};

use crate::{Folder, assert_starts};

const GATEWAY: &str = "[gateway]\nlan = ['br0']\n";
const AGENT: &str = "[agent]\ngateway = 'gateway.test'\n";
const DNS: &str = "[dns]\nresolvers = [{ address = '192.0.2.53', name = 'Resolver.test.' }]\n";

fn load(text: &str) -> Result<Config, String> {
    let folder = Folder::new();
    folder.write("good.txt", "192.0.2.0/25\n192.0.2.128/25\n");
    folder.write("bad.txt", "192.0.2.1\n192.0.2.256\n");
    folder.write("empty.txt", "# none\n");
    folder.write("page.txt", "<html>\n");
    Config::load(&folder.write("c.toml", text)).map_err(|error| folder.shorten(error))
}

#[track_caller]
fn assert_refused(text: &str, start: &str) {
    assert_starts(&load(text).expect_err(text), start);
}

/// A gateway whose rules `r0`, `r1`, ... have these `from` and `to` lines.
fn with_rules(scopes: &[&str]) -> String {
    let rules = scopes
        .iter()
        .zip(0..)
        .map(|(scope, i)| format!("[[rule]]\nname = 'r{i}'\nmode = 'pass'\n{scope}\n"));
    GATEWAY.to_owned() + &rules.collect::<String>()
}

fn subnets(text: &str) -> Vec<IpNet> {
    text.split(' ')
        .map(|subnet| subnet.parse().unwrap())
        .collect()
}

#[test]
fn a_gateway_saved_on_windows() {
    let folder = Folder::new();
    folder.write(
        "doh.txt",
        "\u{feff}2001:DB8::1 # why\r\n\r\n192.0.2.1 ; why\r\n::ffff:192.0.2.0\r\n",
    );
    let text = format!(
        "\u{feff}{GATEWAY}workers = 2\nxdp = 'off'\n[[rule]]\nname = 'dns'\nfrom = ['10.0.0.7/24', '10.0.1.0/24']\n\
         to = {{ ports = [8853, 853, 853], addresses = ['198.51.100.0/24'], address_files = ['doh.txt'] }}\n\
         mode = 'prove'\nprotocol = 'DoT'\nblocklists = ['ads.txt']\nallowlists = ['/etc/ok.txt']\n"
    );
    let path = folder.write("gateway.conf", text.replace('\n', "\r\n"));
    assert!(
        Config::is_config(&path)
            && !Config::is_config(&folder.write("list", "[Adblock Plus 2.0]\n"))
    );
    let config = GatewayConfig::load(&path).unwrap();
    assert_eq!(
        (&config.lan[..], config.xdp),
        (&["br0".to_owned()][..], Xdp::Off)
    );
    assert_eq!((config.workers, config.agent_threads), (Some(2), None));
    assert_eq!(
        (config.listen.to_string(), config.state_dir),
        ("[::]:7443".into(), "/var/lib/veilgate".into())
    );

    let rule = &config.rules[0];
    assert_eq!(
        (&rule.from, &rule.ports),
        (&subnets("10.0.0.0/23"), &vec![853, 8853])
    );
    assert_eq!(
        rule.addresses,
        subnets("192.0.2.0/31 198.51.100.0/24 2001:db8::1/128")
    );
    let lists = ListFiles {
        blocklists: vec![path.with_file_name("ads.txt")],
        allowlists: vec!["/etc/ok.txt".into()],
    };
    assert_eq!(
        rule.mode,
        Mode::Prove {
            signature: None,
            protocol: Protocol::Dot,
            lists
        }
    );

    let matches = |client: &str, server: &str, port| {
        rule.matches(client.parse().unwrap(), server.parse().unwrap(), port)
    };
    assert!(matches("10.0.1.255", "192.0.2.1", 853) && matches("10.0.0.0", "198.51.100.9", 8853));
    assert!(!matches("10.0.2.0", "192.0.2.1", 853));
    assert!(!matches("10.0.0.1", "192.0.2.2", 853));
    assert!(!matches("10.0.0.1", "192.0.2.1", 53));
    assert!(
        AgentConfig::load(&path)
            .unwrap_err()
            .to_string()
            .contains("not an agent's")
    );
}

#[test]
fn an_agent_and_its_defaults() {
    let folder = Folder::new();
    let path = folder.write("agent.toml", format!("{AGENT}token_file = 'token'\n{DNS}"));
    let AgentConfig {
        gateway,
        token,
        dns,
        ..
    } = AgentConfig::load(&path).unwrap();
    assert_eq!(gateway, "gateway.test:7443");
    folder.write("token", "\u{feff}abc\r\n");
    assert_eq!(token.unwrap().read().unwrap(), "abc");
    assert_eq!(dns.listen, ["127.0.0.1:53".parse().unwrap()]);
    assert_eq!(
        (dns.resolvers[0].address, &*dns.resolvers[0].name),
        ("192.0.2.53:853".parse().unwrap(), "resolver.test")
    );
    assert_eq!(
        (dns.padding, dns.cache_entries, dns.keepalive),
        (128, 10_000, Duration::from_secs(300))
    );
    assert!(
        GatewayConfig::load(&path)
            .unwrap_err()
            .to_string()
            .contains("an agent's configuration")
    );

    let text = format!(
        "[agent]\ngateway = 'fd00::1'\ntoken = 'hunter2'\n{DNS}listen = ['::1', '127.0.0.1:5353']\nsuites = ['tls_aes_128_gcm_sha256']"
    );
    let Ok(Config::Agent(config)) = load(&text) else {
        panic!("refused")
    };
    assert_eq!(
        (&*config.gateway, &config.token),
        ("[fd00::1]:7443", &Some(Token::Inline("hunter2".into())))
    );
    assert_eq!(
        config.dns.listen,
        [
            "[::1]:53".parse().unwrap(),
            "127.0.0.1:5353".parse().unwrap()
        ]
    );
    assert_eq!(config.dns.suites, ["TLS_AES_128_GCM_SHA256"]);
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn mistakes_in_the_tables() {
    for (text, start) in [
        (String::new(), "c.toml:1: missing key `gateway`"),
        ("[gateway]\nlan = []".into(), "c.toml:2: `lan` is empty"),
        (
            "[gateway]\nlan = 'br0'".into(),
            "c.toml:2: invalid type: string \"br0\", expected a list",
        ),
        (
            "[gateway]\nlan = ['a', 'a']".into(),
            "c.toml:2: `lan` has \"a\" twice",
        ),
        (
            "[gateway]\nlan = [\n\"a\\u001b\"]".into(),
            "c.toml:3: not a network device's name: \"a\\u{1b}\"",
        ),
        (
            format!("{GATEWAY}worker = 1"),
            "c.toml:3: unknown key `worker`, expected one of `lan`",
        ),
        (
            format!("{GATEWAY}workers = 0"),
            "c.toml:3: `workers` must be from 1 to",
        ),
        (
            format!("{GATEWAY}listen = '0.0.0.0:0'"),
            "c.toml:3: not an IP address and port",
        ),
        (
            format!("{GATEWAY}xdp = 'maybe'"),
            "c.toml:3: unknown value `maybe`, expected one of `auto`",
        ),
        (
            format!("{GATEWAY}[[rules]]"),
            "c.toml:3: unknown key `rules`",
        ),
        (
            format!("{GATEWAY}[rule]\nname = 'a'"),
            "c.toml:3: invalid type: map, expected a list",
        ),
        (format!("{GATEWAY}state_dir = 'open"), "c.toml:3: "),
        (
            format!("{GATEWAY}#{}", "x".repeat(1 << 20)),
            "c.toml: larger than the limit",
        ),
        (AGENT.into(), "c.toml:1: missing key `dns`"),
        (
            format!("{AGENT}token = 'a'\ntoken_file = 'b'\n{DNS}"),
            "c.toml:3: both `token` and `token_file`",
        ),
        (
            format!("[agent]\ngateway = 'https://a.test'\n{DNS}"),
            "c.toml:2: not a host and port",
        ),
        (
            format!("{AGENT}[dns]\nresolvers = ['192.0.2.53']"),
            "c.toml:4: invalid type: string \"192.0.2.53\", expected a resolver such as",
        ),
        (
            format!("{AGENT}[dns]\nresolvers = [{{ address = 'a.test', name = 'a.test' }}]"),
            "c.toml:4: not an IP address",
        ),
        (
            format!("{AGENT}[dns]\nresolvers = [{{ address = '::1', name = '' }}]"),
            "c.toml:4: not a host name",
        ),
        (
            format!(
                "{AGENT}[dns]\nresolvers = [{}]",
                "{ address = '::1', name = 'a' },".repeat(17)
            ),
            "c.toml:4: more than the limit of 16",
        ),
        (
            format!("{AGENT}{DNS}listen = ['::1', '[::1]:53']"),
            "c.toml:5: `listen` has \"[::1]:53\" twice",
        ),
        (
            format!("{AGENT}{DNS}suites = ['RC4']"),
            "c.toml:5: unknown suite \"RC4\": use TLS_",
        ),
        (
            format!("{AGENT}{DNS}padding = -1"),
            "c.toml:5: `padding` must be from 0 to",
        ),
    ] {
        assert_refused(&text, start);
    }
}

#[test]
fn pasted_lookalikes_are_named() {
    for (line, code) in [("xdp =\u{a0}'on'", "U+00A0"), ("xdp = “on”", "U+201C")] {
        let message = load(&format!("{GATEWAY}{line}")).unwrap_err();
        assert!(
            message.starts_with("c.toml:3: ") && message.contains(code),
            "{message}"
        );
    }
}

#[test]
fn mistakes_in_a_rule() {
    let prove = "to = { ports = [853] }\nmode = 'prove'";
    for (lines, start) in [
        (
            "mode = 'inspect'",
            "5: mode \"inspect\" is not in this version: use",
        ),
        ("mode = 'drop'", "5: unknown mode \"drop\": use"),
        (
            "mode = 'prove'",
            "5: this rule would refuse everything but DNS",
        ),
        (prove, "6: a \"prove\" rule needs protocol"),
        (
            &format!("{prove}\nprotocol = 'doh'"),
            "7: this version cannot prove protocol \"doh\"",
        ),
        (
            &format!("{prove}\nprotocol = 'dot'\nallowlists = ['a']"),
            "6: a \"prove\" rule needs blocklists",
        ),
        (
            &format!("{prove}\nprotocol = 'dot'\nblocklists = ['a']\nallowlists = ['./a']"),
            "8: a is in both",
        ),
        (
            "mode = 'reject'\nblocklists = ['a']",
            "6: `blocklists` has no effect in a \"reject\" rule",
        ),
        (
            "mode = 'pass'\nto = { server_names = ['a.test'] }",
            "6: this version cannot match server names",
        ),
        (
            "mode = 'pass'\nto = { port = [53] }",
            "6: unknown key `port`",
        ),
        ("mode = 'pass'\nto = { ports = [] }", "6: `ports` is empty"),
        (
            "mode = 'pass'\nto = { ports = [65536] }",
            "6: a port must be from 1 to 65535",
        ),
        (
            "mode = 'pass'\nfrom = ['10.0.0.0/33']",
            "6: not an address or subnet: \"10.0.0.0/33\"",
        ),
        (
            "mode = 'pass'\nto.address_files = ['bad.txt']",
            "6: bad.txt:2: not an address or subnet",
        ),
        (
            "mode = 'pass'\nto.address_files = ['empty.txt']",
            "6: empty.txt: holds no address",
        ),
        (
            "mode = 'pass'\nto.address_files = ['page.txt']",
            "6: page.txt:1: an HTML page",
        ),
        (
            "mode = 'pass'\nto.address_files = ['none.txt']",
            "6: none.txt: No such file",
        ),
        (
            "mode = 'pass'\nfrom = ['10.0.0.0/8']\nto.addresses = ['::1']",
            "4: rule \"a\" can never match: of",
        ),
        (
            "mode = 'pass'\nto.ports = [1]\n[[rule]]\nname = 'a'\nmode = 'pass'",
            "8: an earlier rule is also named",
        ),
    ] {
        assert_refused(
            &format!("{GATEWAY}[[rule]]\nname = 'a'\n{lines}"),
            &format!("c.toml:{start}"),
        );
    }
    let scopes: Vec<_> = (1..=257)
        .map(|port| format!("to.ports = [{port}]"))
        .collect();
    let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
    assert!(load(&with_rules(&scopes[..256])).is_ok());
    assert_refused(
        &with_rules(&scopes),
        "c.toml:1028: more than the limit of 256 rules",
    );
}

#[test]
fn a_shadowed_rule_is_refused() {
    for (scopes, by) in [
        (&["", "to.ports = [53]"][..], "\"r0\""),
        (
            &[
                "to.ports = [53]",
                "to.ports = [80]",
                "to.ports = [853]",
                "to.ports = [53, 853]",
            ],
            "\"r0\" and \"r2\"",
        ),
        (
            &[
                "from = ['10.0.0.0/8']",
                "from = ['10.1.0.0/16']\nto.ports = [53]",
            ],
            "\"r0\"",
        ),
        (
            &[
                "to.address_files = ['good.txt']",
                "to.addresses = ['192.0.2.0/24']",
            ],
            "\"r0\"",
        ),
        (
            &["from = ['0.0.0.0/0']", "to.addresses = ['::/0']", ""],
            "\"r0\" and \"r1\"",
        ),
    ] {
        let message = load(&with_rules(scopes)).unwrap_err();
        assert!(
            message.ends_with(&format!("decided first by {by}: move it up or remove it")),
            "{message}"
        );
    }
}

#[test]
fn a_rule_with_any_flow_left_is_kept() {
    for scopes in [
        ["to.ports = [53]", ""],
        ["to.ports = [53]", "to.ports = [53, 853]"],
        ["from = ['10.1.0.0/16']", "from = ['10.0.0.0/8']"],
        ["from = ['0.0.0.0/0']", "to.ports = [53]"],
        [
            "from = ['10.0.0.0/8']\nto.addresses = ['192.0.2.1']",
            "from = ['10.0.0.0/8']",
        ],
    ] {
        load(&with_rules(&scopes)).unwrap();
    }
}

#[test]
fn rules_too_large_for_the_datapath_are_refused() {
    let folder = Folder::new();
    // Every other address, so that none merge.
    let addresses = (0..500_000).map(|n| format!("{}\n", Ipv4Addr::from(2 * n)));
    folder.write("half.txt", addresses.collect::<String>());
    let scopes =
        [1, 2].map(|port| format!("to = {{ ports = [{port}], address_files = ['half.txt'] }}"));
    let path = folder.write("c.toml", with_rules(&[&scopes[0], &scopes[1]]));
    assert_starts(
        &folder.shorten(Config::load(&path).unwrap_err()),
        "c.toml:8: the rules together pass the limit",
    );
}
