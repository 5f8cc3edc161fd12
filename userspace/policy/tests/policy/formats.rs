//! What the lines of each format mean.

use veilgate_policy::{Format, Name, Skip};

use crate::{assert_list, assert_starts, load};

#[test]
fn hosts_lines_block_exact_names() {
    assert_list(
        "127.0.0.1 localhost local\n::1 ip6-loopback\nfe80::1%lo0 localhost\n0.0.0.0 0.0.0.0\n\
         0.0.0.0 a.test\tB.test. c.test # d.test\n127.0.0.1 e.test#why\n:: f.test\n0 g.test\n\
         0.0.0.0 bad..name h.test\n192.0.2.1 nas.test\n127.0.0.1 localhost i.test",
        "a.test b.test c.test e.test f.test g.test h.test i.test",
        "www.a.test test d.test nas.test localhost local printer.local ip6-loopback",
    );
}

#[test]
fn plain_names_block_their_subtrees() {
    assert_list(
        "a.test\n*.b.test # why\n.c.test\nd.test#why\ne.test ; why\nzip\n_dmarc.f.test\nlocalhost\ng.test ## why",
        "a.test x.y.a.test b.test x.b.test c.test x.c.test d.test e.test a.zip _dmarc.f.test g.test",
        "aa.test a.test.org test f.test localhost why",
    );
}

#[test]
fn unicode_names_match_their_ascii_form() {
    assert_list(
        "BÜCHER.test\n||пример.рф^\n0.0.0.0 xn--fa-hia.test\nwide。test",
        "xn--bcher-kva.test x.bücher.test xn--e1afmkfd.xn--p1ai faß.test wide.test",
        "bucher.test fass.test",
    );
}

#[test]
fn names_are_exact_up_to_255_bytes() {
    let name = |first: &str| format!("{first}.{0}.{0}.{0}", "x".repeat(63));
    let longest = name(&"a".repeat(61));
    assert_list(&longest, &longest, &name(&format!("b{}", "a".repeat(60))));
    assert_eq!(longest.parse::<Name>().unwrap().to_wire().len(), 255);
    for text in [
        &name(&"a".repeat(62)),
        &"a".repeat(64),
        "",
        ".",
        "a..test",
        "a b.test",
        "a\u{fffd}.test",
    ] {
        assert!(text.parse::<Name>().is_err(), "{text}");
    }
    assert_eq!(
        "WWW.a.Test.".parse::<Name>().unwrap().to_wire(),
        b"\x03www\x01a\x04test\0"
    );
}

#[test]
fn adblock_anchors() {
    assert_list(
        "[Adblock Plus 2.0]\n! Title\n||a.test^\n|b.test^\n||c.test^|\n://d.test^\n||*.e.test^\n.f.test^\n\
         ||g.test\n||zip^\nh.test\n||i.test^ # why\nbanner\n.gif\n||j.test.^",
        "a.test x.a.test b.test c.test d.test x.e.test x.f.test g.test x.g.test a.zip h.test i.test j.test",
        "aa.test x.b.test x.d.test e.test f.test a.banner a.gif",
    );
}

#[test]
fn adblock_exceptions_and_modifiers() {
    assert_list(
        "||a.test^\n@@||ok.a.test^\n||ads.ok.a.test^\n||must.ok.a.test^$important\n\
         @@||free.must.ok.a.test^$important\n@@|only.a.test^\n\
         ||b.test^$badfilter\n||b.test^\n||c.test^$important\n||c.test^$badfilter\n\
         ||d.test^\n@@||d.test^\n@@||d.test^$badfilter\n0.0.0.0 e.test\n|e.test^$badfilter",
        "a.test must.ok.a.test x.only.a.test c.test d.test e.test",
        "ok.a.test ads.ok.a.test free.must.ok.a.test only.a.test b.test",
    );
}

#[test]
fn dnsmasq_lines() {
    assert_list(
        "address=/a.test/#\naddress=/b.test/c.test/0.0.0.0 # why\nlocal=/d.test/\nserver=/.e.test/\n\
         address = /*.f.test/::\nserver=/ok.a.test/#\naddress=/ads.ok.a.test/\n\
         server=/corp.a.test/192.0.2.1#5353\naddress=/nas.test/192.0.2.1\nserver=/b.test/#",
        "a.test x.a.test b.test c.test d.test x.e.test e.test x.f.test ads.ok.a.test",
        "f.test ok.a.test x.ok.a.test corp.a.test nas.test",
    );
}

#[test]
fn unbound_lines() {
    assert_list(
        "server:\n  local-zone: \"a.test.\" always_nxdomain\n  local-zone: ok.a.test transparent # why\n\
         local-zone: 'ads.ok.a.test' refuse\nlocal-zone: \"b.test\" redirect\nlocal-data: \"b.test A 0.0.0.0\"\n\
         local-data: \"c.test. 60 IN AAAA ::\"\nlocal-zone: \"c.test\" transparent\n\
         local-data: \"nas.test A 192.0.2.1\"\nlocal-zone: \"d.test\" nodefault\nlocal-zone: \"e.test\" inform",
        "a.test x.a.test x.ads.ok.a.test x.b.test c.test",
        "ok.a.test x.ok.a.test x.c.test nas.test d.test e.test",
    );
}

#[test]
fn rpz_exact_wildcard_and_passthru() {
    assert_list(
        "$TTL 2h\n@ IN SOA localhost. root.localhost. (\n 1 ; serial (of sorts\n 6h 1h\n 1w 2h )\n  IN NS localhost.\n\
         a.test CNAME .\n*.b.test 300 IN CNAME *.\nok.b.test CNAME rpz-passthru.\nold.b.test CNAME old.b.test.\n\
         *.c.test IN 1h cname RPZ-PASSTHRU.\nads.c.test CNAME rpz-drop. ; why\n\
         d.test TXT \"a ( and a ;\"\n  A 0.0.0.0\ne.test CNAME garden.test.\nf.test (\n CNAME . )\nplain.test",
        "a.test x.b.test x.y.b.test x.ok.b.test ads.c.test d.test e.test f.test",
        "x.a.test b.test ok.b.test old.b.test x.c.test garden.test localhost plain.test 6h",
    );
}

#[test]
fn rpz_names_lose_the_name_of_the_zone() {
    for zone in [
        "$ORIGIN rpz.example.\n@ SOA a. b. 1 1 1 1 1\na.test CNAME .\nb.test.RPZ.example. CNAME .\nc.test. CNAME .",
        "rpz.example. 60 IN SOA a. b. 1 1 1 1 1\na.test.rpz.example. 60 IN CNAME .\nb.test CNAME .",
        "$ORIGIN .\nrpz.example IN SOA a. b. (1 1 1 1 1)\n$ORIGIN test.rpz.example.\na CNAME .\n$ORIGIN b\n@ CNAME .",
        "$ORIGIN rpz.example.\na.test CNAME .\n$ORIGIN test.rpz.example.\nb CNAME .",
        "; no header\n  a.test CNAME .\nb.test. CNAME .",
    ] {
        assert_list(
            zone,
            "a.test b.test",
            "c.test test rpz.example a.test.rpz.example",
        );
    }
}

#[test]
fn an_unclosed_rpz_record_does_not_swallow_the_rest() {
    let start = "$TTL 60\n@ SOA a. b. ( 1\n";
    assert_starts(
        &load(format!("{start}a.test CNAME .\n")).err().unwrap(),
        "block0:2: a record's \"(\" is never closed",
    );
    assert!(
        load(start.to_owned() + &"a.test CNAME .\n".repeat(10_000))
            .err()
            .unwrap()
            .contains("since line 2,")
    );
    assert_starts(
        &load("$ORIGIN a\n".repeat(10_000)).err().unwrap(),
        "block0:513: far longer",
    );
}

#[test]
fn other_lines_block_nothing_and_are_counted_by_reason() {
    let (list, zone) = ("||first.test^", "$ORIGIN rpz.example.\nfirst.test CNAME .");
    let cases: [(&str, Skip, &[&str]); 13] = [
        (
            list,
            Skip::Cosmetic,
            &[
                "a.test##.ad",
                "a.test,b.test#@#.ad > div",
                "##.ad",
                "a.test#?#p",
                "a.test$$script[a]",
                "a.test#$#a { b: c }",
            ],
        ),
        (
            list,
            Skip::Url,
            &[
                "||a.test/ads",
                "||a.test^*/x.gif?",
                "https://a.test/",
                "http://a.test",
                "||a.test:8080^",
                "a.test/#top",
            ],
        ),
        (
            list,
            Skip::Pattern,
            &[
                "||ad*.a.test^",
                "/^a\\.test$/",
                "(^|\\.)a\\.test$",
                "ad*.a.test",
                "||a.",
                "||ads",
                "*",
                "-ads.test",
                "||^",
            ],
        ),
        (
            list,
            Skip::Modifier,
            &[
                "||a.test^$third-party",
                "||a.test^$important,dnstype=A",
                "@@||first.test^$client='a b'",
            ],
        ),
        (
            list,
            Skip::Address,
            &[
                "192.0.2.1",
                "||192.0.2.1^",
                "2001:db8::1",
                "192.0.2.0/24 # why",
            ],
        ),
        (
            list,
            Skip::NotAName,
            &[
                "exa mple.test",
                "a..test",
                "a.test,b.test",
                "{\"error\":1}",
                "0.0.0.0 a/b",
            ],
        ),
        (
            list,
            Skip::Localhost,
            &["127.0.0.1 localhost", "255.255.255.255 broadcasthost"],
        ),
        (
            list,
            Skip::Redirect,
            &[
                "192.0.2.1 a.test",
                "address=/a.test/192.0.2.1",
                "local-data: \"a.test A 192.0.2.1\"",
            ],
        ),
        (
            list,
            Skip::EveryName,
            &["address=/#/", "local-zone: \".\" refuse"],
        ),
        (
            list,
            Skip::Directive,
            &[
                "server=192.0.2.1",
                "ipset=/a.test/set",
                "verbosity: 1",
                "local-zone: a.test nodefault",
            ],
        ),
        (
            zone,
            Skip::Trigger,
            &[
                "32.1.2.0.192.rpz-ip CNAME .",
                "ns.a.test.rpz-nsdname CNAME .",
            ],
        ),
        (
            zone,
            Skip::OutsideZone,
            &["a.test. CNAME .", "a.testrpz.example. CNAME ."],
        ),
        (
            zone,
            Skip::Directive,
            &["$INCLUDE other.zone", "a.test MX 0 ."],
        ),
    ];
    for (start, reason, lines) in cases {
        for line in lines {
            let lists = load(format!("{start}\n{line}\n{line}\n")).unwrap();
            let report = &lists.reports()[0];
            assert_eq!((report.blocking, report.allowing), (1, 0), "{line}");
            let skipped: Vec<_> = report
                .skipped
                .iter()
                .map(|(&why, what)| (why, what.count, what.line, &*what.example))
                .collect();
            assert_eq!(
                skipped,
                [(reason, 2, start.lines().count() as u32 + 1, *line)]
            );
        }
    }
}

#[test]
fn formats_may_mix() {
    let lists =
        load("This a title\na.test\n0.0.0.0 b.test c.test\n@@||d.test^\nlocal=/e.test/").unwrap();
    let report = &lists.reports()[0];
    assert_eq!(
        report.formats,
        [
            Format::Names,
            Format::Hosts,
            Format::Adblock,
            Format::Dnsmasq
        ]
    );
    assert_eq!((report.blocking, report.allowing), (4, 1));
}

#[test]
fn random_lines_never_panic() {
    let pieces: Vec<_> =
        "a.test 0.0.0.0 || ^ @@ $ # ## ; ( ) \" \\ / . * = : é \u{a0} \u{3000} \u{1b} \n \r \t \
                          address= server: local-zone: local-data: $ORIGIN CNAME SOA @ | important"
            .split(' ')
            .chain([" ", " "])
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..600 {
        let start = if round % 2 == 0 {
            "first.test\n"
        } else {
            "first.test CNAME .\n"
        };
        let noise: String = (0..1000)
            .map(|_| *random.choice(&pieces).unwrap())
            .collect();
        let message = match load(start.to_owned() + &noise) {
            Ok(lists) => lists
                .reports()
                .iter()
                .map(|report| format!("{report:#}").replace("\n  ", ""))
                .collect(),
            Err(error) => error,
        };
        assert!(
            message.contains("block0:") && !message.contains(char::is_control),
            "{message:?}"
        );
    }
}
