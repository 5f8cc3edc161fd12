use std::net::IpAddr;

use fastrand::Rng;

use super::*;

fn has_bit(words: &[u64], bit: usize) -> bool {
    words[bit / 64] >> (bit % 64) & 1 == 1
}

/// What the kernel's trie answers: the value under the longest prefix.
fn lookup(compiled: &Compiled, probe: Prefix) -> types::rule_set {
    let bits = |key: &types::prefix| u128::from_be_bytes(bytemuck::cast(key.value));
    let covers = |key: &types::prefix| {
        (key.field, key.version) == (probe.field, probe.version)
            && (bits(key) ^ bits(&probe.key())).leading_zeros() >= key.length - 32
    };
    let covering = compiled.trie.iter().filter(|(key, _)| covers(key));
    covering
        .max_by_key(|(key, _)| key.length)
        .map(|entry| entry.1)
        .unwrap_or_default()
}

fn may_be_in_scope(policy: &types::policy, server: IpAddr, port: u16) -> bool {
    let block = match server {
        IpAddr::V4(server) => (server.to_bits() >> 16) as u16,
        IpAddr::V6(server) => server.segments()[0] ^ server.segments()[1],
    };
    has_bit(&policy.ports, port.into())
        && (has_bit(&policy.ports_anywhere, port.into()) || has_bit(&policy.blocks, block.into()))
}

/// Few bits vary, so that prefixes nest and probes hit.
fn address(random: &mut Rng) -> IpAddr {
    if random.bool() {
        Ipv4Addr::from(random.u32(..) & 0x8101_8081).into()
    } else {
        Ipv6Addr::from(random.u128(..) & (0x8001_8101 << 96 | 0x81)).into()
    }
}

fn port(random: &mut Rng) -> u16 {
    [0, 1, 52, 53, 54, 853, 32767, 32768, 65534, 65535][random.usize(0..10)]
}

fn some<T>(random: &mut Rng, make: fn(&mut Rng) -> T) -> Option<Vec<T>> {
    let count = random.usize(0..4);
    (random.u8(..5) > 0).then(|| (0..count).map(|_| make(random)).collect())
}

fn random_rule(random: &mut Rng) -> Rule {
    let subnet = |random: &mut Rng| {
        let host = IpNet::from(address(random));
        IpNet::new_assert(host.addr(), random.u8(0..=host.max_prefix_len()))
    };
    Rule {
        from: some(random, subnet),
        to: some(random, subnet),
        ports: some(random, |random| port(random)..=port(random)),
        action: [Action::Pass, Action::Reject, Action::Police(7)][random.usize(0..3)],
    }
}

#[test]
fn compiled_rules_match_what_the_rules_say() {
    let mut random = Rng::with_seed(1);
    let mut matches = 0;
    for count in [1, 2, 2, 3, 3, 3, 5, 5, 9, 70].repeat(3) {
        let rules: Vec<_> = (0..count).map(|_| random_rule(&mut random)).collect();
        let compiled = Compiled::new(&rules, None).unwrap();
        for _ in 0..200 {
            let (client, server, port) = (
                address(&mut random),
                address(&mut random),
                port(&mut random),
            );
            let host = |kind, address: IpAddr| {
                address_prefixes(kind, Some(&[address.into()]))
                    .next()
                    .unwrap()
            };
            let sets = [
                Prefix::new(field::FIELD_PORT, 0, u128::from(port) << 112, 128),
                host(field::FIELD_FROM, client),
                host(field::FIELD_TO, server),
            ]
            .map(|probe| lookup(&compiled, probe));
            for (number, rule) in rules.iter().enumerate() {
                let holds = |subnets: &Option<Vec<IpNet>>, address: IpAddr| {
                    subnets
                        .as_ref()
                        .is_none_or(|all| all.iter().any(|net| net.contains(&address)))
                };
                let expected = [
                    rule.ports
                        .as_ref()
                        .is_none_or(|all| all.iter().any(|range| range.contains(&port))),
                    holds(&rule.from, client),
                    holds(&rule.to, server),
                ];
                assert_eq!(
                    sets.map(|set| has_bit(&set.words, number)),
                    expected,
                    "{rule:?}"
                );
                if expected == [true; 3] && rule.action != Action::Pass {
                    assert!(may_be_in_scope(&compiled.policy, server, port), "{rule:?}");
                    matches += 1;
                }
            }
        }
    }
    assert!(matches > 100);
}

fn on_port(port: u16, action: Action) -> Rule {
    Rule {
        from: None,
        to: None,
        ports: Some(vec![port..=port]),
        action,
    }
}

#[test]
fn the_early_exit_stays_open_for_other_ports_and_addresses() {
    let to = Some(vec!["192.0.2.53/32".parse().unwrap()]);
    let rules = [
        on_port(80, Action::Pass),
        Rule {
            to,
            ..on_port(443, Action::Reject)
        },
    ];
    let policy = Compiled::new(&rules, None).unwrap().policy;
    assert!(may_be_in_scope(&policy, [192, 0, 2, 53].into(), 443));
    assert!(!may_be_in_scope(&policy, [192, 0, 2, 53].into(), 80));
    assert!(!may_be_in_scope(&policy, [198, 51, 100, 1].into(), 443));
}

#[test]
fn a_port_once_policed_never_takes_the_early_exit() {
    let first = Compiled::new(
        &[on_port(853, Action::Police(0)), on_port(53, Action::Reject)],
        None,
    )
    .unwrap();
    let second = Compiled::new(&[], Some(&first)).unwrap();
    let third = Compiled::new(&[], Some(&second)).unwrap();
    assert!(may_be_in_scope(&third.policy, [192, 0, 2, 53].into(), 853));
    assert!(!may_be_in_scope(&third.policy, [192, 0, 2, 53].into(), 53));
}

#[test]
fn limits_are_enforced() {
    let rules = vec![on_port(53, Action::Reject); MAX_RULES + 1];
    assert!(Compiled::new(&rules[1..], None).is_ok());
    assert!(matches!(
        Compiled::new(&rules, None),
        Err(Error::TooManyRules)
    ));
    let to = Some(vec![IpNet::default(); MAX_PREFIXES]);
    let rule = Rule {
        to,
        ..on_port(53, Action::Reject)
    };
    assert!(matches!(
        Compiled::new(&[rule], None),
        Err(Error::TooManyPrefixes)
    ));
}
