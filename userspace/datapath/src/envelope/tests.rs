use etherparse::{PacketBuilder, SlicedPacket, TransportSlice};
use fastrand::Rng;

use super::*;
use crate::Packet;

const TIMESTAMPS: [u8; 12] = [1, 1, 8, 10, 0, 0, 0, 1, 0, 0, 0, 2];

fn frame(ipv6: bool, syn: bool, options: &[u8], payload: &[u8]) -> Vec<u8> {
    let ethernet = PacketBuilder::ethernet2([2; 6], [4; 6]);
    let ip = if ipv6 {
        ethernet.ipv6([0xfd; 16], [0x20; 16], 9)
    } else {
        ethernet.ipv4([10, 0, 0, 2], [192, 0, 2, 53], 9)
    };
    let mut tcp = TcpHeader::new(40000, 853, 1000, 500);
    (tcp.syn, tcp.ack, tcp.acknowledgment_number) = (syn, !syn, 2000);
    tcp.set_options_raw(options).unwrap();
    let builder = ip.tcp_header(tcp);
    let mut frame = Vec::new();
    builder.write(&mut frame, payload).unwrap();
    frame
}

fn park(frame: &[u8], direction: Direction) -> Option<Packet> {
    let parked = types::parked {
        length: frame.len() as u32,
        direction: direction as u8,
        ..Default::default()
    };
    Packet::parse(&[bytemuck::bytes_of(&parked), frame, b"the rest of the slot"].concat())
}

/// Each frame's vnet header, and the frame with its checksum filled in as that header asks.
fn send(envelope: &Envelope, seq: u32, bytes: &[u8], fin: bool) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut sent = Vec::new();
    let emit = |headers: &[u8], payload: &[u8]| {
        let (vnet, headers) = headers.split_at(VNET_HEADER);
        let mut frame = [headers, payload].concat();
        let [_, _, _, start, offset] =
            bytemuck::pod_read_unaligned::<[u16; 5]>(vnet).map(usize::from);
        let sum = Sum16BitWords::new()
            .add_slice(&frame[start..])
            .ones_complement();
        frame[start + offset..][..2].copy_from_slice(&sum.to_ne_bytes());
        sent.push((vnet.to_vec(), frame));
        Ok(())
    };
    envelope.frames(seq, bytes, fin, 1460, emit).unwrap();
    sent
}

#[test]
fn a_stream_is_cut_into_valid_frames_across_the_wrap() {
    let bytes: Vec<u8> = (0..140_001u32).map(|at| (at % 251) as u8).collect();
    for (ipv6, gso) in [(false, GSO_TCPV4), (true, GSO_TCPV6)] {
        let original = park(&frame(ipv6, false, &TIMESTAMPS, b"x"), Direction::ToServer).unwrap();
        let first = u32::MAX - 70_000;
        let mut received = Vec::new();
        for (vnet, frame) in send(&original.envelope, first, &bytes, true) {
            let packet = park(&frame, Direction::ToServer).unwrap();
            assert_eq!(
                (packet.flow, packet.ack, packet.envelope.tcp.window_size),
                (original.flow, 2000, 500)
            );
            assert_eq!(packet.seq, first.wrapping_add(received.len() as u32));
            assert_eq!((vnet[1], &vnet[4..6]), (gso, &1448u16.to_ne_bytes()[..]));
            let independent = SlicedPacket::from_ethernet(&frame).unwrap();
            assert!(
                matches!(independent.transport, Some(TransportSlice::Tcp(tcp)) if tcp.payload() == packet.payload)
            );
            received.extend(packet.payload);
            assert_eq!(packet.flags.fin, received.len() == bytes.len());
        }
        assert!(received == bytes);
    }
}

#[test]
fn a_syn_loses_its_data_and_its_unknown_options() {
    let mss_multipath_scale_fast_open = [2, 4, 5, 180, 30, 4, 1, 1, 3, 3, 7, 34, 2, 0, 9, 9];
    let syn = park(
        &frame(false, true, &mss_multipath_scale_fast_open, b"early"),
        Direction::ToServer,
    )
    .unwrap();
    assert_eq!(syn.payload, b"early");
    let kept = [2, 4, 5, 180, 1, 1, 1, 1, 3, 3, 7, 1, 1, 0, 0, 0];
    let [(vnet, sent)] = &send(&syn.envelope, 1000, &syn.payload, false)[..] else {
        panic!("not one frame")
    };
    assert_eq!((vnet[1], sent), (GSO_NONE, &frame(false, true, &kept, b"")));
}

#[test]
fn a_reset_goes_either_way() {
    for ipv6 in [false, true] {
        let packet = park(&frame(ipv6, false, &TIMESTAMPS, b"x"), Direction::ToServer).unwrap();
        for (direction, next_hop) in [(Direction::ToServer, [4; 6]), (Direction::ToClient, [2; 6])]
        {
            let sent = send(&packet.envelope.reset(direction, Some(6)), 5, b"x", false);
            let reset = park(&sent[0].1, direction).unwrap();
            assert_eq!((reset.flow, reset.seq, reset.ack), (packet.flow, 5, 6));
            assert!(reset.flags.rst && reset.flags.ack && reset.payload.is_empty());
            assert_eq!(reset.envelope.ethernet.destination, next_hop);
        }
    }
}

#[test]
fn damage_anywhere_under_a_checksum_is_noticed() {
    for (ipv6, first_covered) in [(false, 14), (true, 22)] {
        let good = frame(ipv6, false, &TIMESTAMPS, b"odd length!");
        assert!(park(&good, Direction::ToServer).is_some());
        for at in first_covered..good.len() {
            let mut bad = good.clone();
            bad[at] ^= 0x10;
            assert!(park(&bad, Direction::ToServer).is_none(), "byte {at}");
        }
        for length in 0..good.len() {
            assert!(park(&good[..length], Direction::ToServer).is_none());
        }
    }
}

#[test]
fn any_options_come_out_readable() {
    let mut random = Rng::with_seed(2);
    for _ in 0..2000 {
        let options: [u8; 40] = std::array::from_fn(|_| random.u8(0..12));
        let packet = park(&frame(false, true, &options, b""), Direction::ToServer).unwrap();
        assert!(
            packet
                .envelope
                .tcp
                .options_iterator()
                .all(|option| option.is_ok()),
            "{options:?}"
        );
    }
}
